import pytest
from sourced import Project


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
