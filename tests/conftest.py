import os
from pathlib import Path

import pytest
from hypothesis import settings

# ONNX Runtime, OpenVINO and NNCF send usage reports unless told not to.
os.environ.update(CI="true", NNCF_CI="1", ORT_DISABLE_TELEMETRY="1")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpus():
    if "QUANTIR_CORPUS" not in os.environ:
        pytest.skip("QUANTIR_CORPUS is not set")
    return Path(os.environ["QUANTIR_CORPUS"])


@pytest.fixture(params=["reference", "native"])
def backend(request):
    return request.param
