import pytest
from PIL import Image


@pytest.fixture
def in_directory(tmp_path, monkeypatch, small_photo):
    """Change to a temporary directory that contains in.png."""
    monkeypatch.chdir(tmp_path)
    Image.fromarray(small_photo).save("in.png")
