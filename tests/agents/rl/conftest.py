import pytest
import torch


@pytest.fixture(autouse=True, scope="session")
def use_one_thread():
    """Networks this small are slower on several threads."""
    torch.set_num_threads(1)


@pytest.fixture
def save_model(tmp_path):
    def save_to_zip(model):
        model.save(tmp_path / "model.zip")
        return tmp_path / "model.zip"

    return save_to_zip
