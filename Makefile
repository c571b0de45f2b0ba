PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
GPU_VENV ?= .venv-gpu

.PHONY: demo test lint docs notebooks installs gpu

demo: $(VENV)/.ready
	$(BIN)/cupid-jax demo --out demo
	$(BIN)/hetgp-jax demo --out demo

test: $(VENV)/.ready
	OPENBLAS_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: $(VENV)/.docs
	$(BIN)/mkdocs build --strict

# Without --inplace the files, and the outputs stored in them, stay as they are.
notebooks: $(VENV)/.docs
	OPENBLAS_NUM_THREADS=1 $(BIN)/jupyter-execute notebooks/*.ipynb

installs: $(VENV)/.ready
	$(BIN)/python -m pip install --quiet uv
	PATH="$(abspath $(BIN)):$$PATH" .ci/installs

# Most tests' tolerances are those of float32, which a GPU's matrix products give only when asked.
# Those of quality, guarantees and refusals must also pass at its default, which users get.
gpu:
	@nvidia-smi -L || { echo "make gpu needs an NVIDIA GPU and its driver, and found none." >&2; exit 1; }
	$(PYTHON) -m venv $(GPU_VENV)
	$(GPU_VENV)/bin/python -m pip install --quiet --editable ".[test,cuda,benchmarks]"
	@$(GPU_VENV)/bin/python -c "import jax, sys; sys.exit(jax.default_backend() != 'gpu')" || \
		{ echo "JAX cannot use this GPU. It needs a driver for CUDA 13, and JAX_PLATFORMS unset." >&2; exit 1; }
	XLA_PYTHON_CLIENT_PREALLOCATE=false JAX_DEFAULT_MATMUL_PRECISION=highest \
		$(GPU_VENV)/bin/python -m pytest -n 2 --dist loadfile
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(GPU_VENV)/bin/python -m pytest -n 2 --dist loadfile \
		tests/cupid/test_quality.py tests/cupid/answers/test_guarantees.py \
		tests/cupid/splitting/test_errors.py tests/hetgp/test_quality.py
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(GPU_VENV)/bin/python -m benchmarks run speed --out build/gpu

$(VENV)/.docs: $(VENV)/.ready
	$(BIN)/python -m pip install --quiet --editable ".[docs]"
	touch $@

$(VENV)/.ready: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[test,lint]"
	touch $@
