for (const figure of document.querySelectorAll("figure")) {
  const buttons = [...figure.querySelectorAll("button")];
  for (const button of buttons) button.addEventListener("click", () => {
    button.ariaPressed = button.ariaPressed !== "true";
    const picked = buttons.map(each => each.ariaPressed === "true");
    picked.forEach((isPicked, index) => {
      for (const line of figure.querySelectorAll(`[id^="series${index}-"]`)) {
        line.style.opacity = isPicked || !picked.includes(true) ? 1 : 0.12;
        line.classList.toggle("picked", isPicked && !buttons[index].style.borderColor);
      }
    });
  });
}
