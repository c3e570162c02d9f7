import pytest

from conformance_runs import FAULTY, conformance

FAULTY_OPS = (
    "sinh,nn.functional.relu,tanh,cosh,erf,asin,atan,floor,expm1,trace,exponential,cauchy,"
    "log_normal,nn.Hardswish,optim.Adagrad,acos,asinh,distributions.randperm,nan_to_num,nextafter,flip"
)
SOUND_OPS = "add,view,linalg.cholesky,uniform,nn.Linear,optim.SGD"


@pytest.fixture(scope="session")
def faulty_run(tmp_path_factory):
    """One run over every planted fault, and some ops that have none."""
    options = ["--dtype", "float32", "float16", "--timeout", "8", "--jobs", "2"]
    options += ["--check", "values,layouts,extremes,out,inplace,gradients,errors"]
    options += ["random,modules,optimizers"]
    folder = tmp_path_factory.mktemp("faulty")
    return conformance(folder, *FAULTY, *options, "--op", FAULTY_OPS, SOUND_OPS)
