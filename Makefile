# Written for GNU Make 3.81, which macOS ships. docs/project/development.md describes the variables.

PYTHON ?= python3
PORT ?= 8080
GRPC_PORT ?= 8081

BIN := .venv/bin
PIP_INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check --no-deps
PYTEST = $(BIN)/pytest --durations=40 --junitxml=build/reports/$@.xml
# tests/conftest.py puts the tests in groups, and in the order in which to start them.
WORKERS := --dist=loadgroup --no-loadscope-reorder --numprocesses
PIN := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate
# Installing the package compiles its kernels.
PACKAGE := pyproject.toml scripts/build_kernels.py $(wildcard runtime/kernels/*.[ch])

export ORT_DISABLE_TELEMETRY := 1
# Packages are installed without byte code. Unless it is kept, each server that a test starts
# compiles TensorFlow anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help run test test-cluster test-packaging test-hub lint format e2e test-upgrade soak \
  test-cluster-oldest soak-server fuzz examples \
  bench bench-text bench-pipeline bench-capture bench-node scale images install dist generate lock

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "make %-15s %s\n", $$1, $$2 }' Makefile

run: .venv/.runtime ## Serve the iris example on 127.0.0.1 (PORT=8080 GRPC_PORT=8081)
	$(BIN)/modelet serve examples/iris/service.yaml --model-uri examples/iris/model.onnx \
	  --port $(PORT) --grpc-port $(GRPC_PORT)

test: lint ## Lint, then test the server and the operator's parts (no root, no model hub)
	$(PYTEST) $(WORKERS)=3 -m 'not hub' --ignore=tests/integration/cluster \
	  --ignore=tests/integration/packaging $(PYTEST_FLAGS)

test-cluster: .venv/.dev ## Test the operator, the chart and the monitoring on real control planes
	$(PYTEST) $(WORKERS)=2 -m 'not hub' tests/integration/cluster $(PYTEST_FLAGS)

test-cluster-oldest: ## The same on the oldest Kubernetes that the chart admits
	TEST_KUBERNETES=oldest $(MAKE) test-cluster

test-packaging: .venv/.dev ## Test the wheel, and the scripts that install and release
	$(PYTEST) -m 'not hub' tests/integration/packaging $(PYTEST_FLAGS)

test-hub: .venv/.dev ## Test with a model from Hugging Face
	$(PYTEST) -m hub $$(grep -rl --include='*.py' mark.hub tests/integration) $(PYTEST_FLAGS)

lint: .venv/.dev ## Check style, types and import boundaries
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.dev ## Fix what ruff can
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format

e2e: .venv/.dev ## Test the real images on a throwaway node (as root), or on E2E_KUBECONFIG=FILE
	$(PYTEST) $(WORKERS)=auto --verbose tests/e2e --ignore=tests/e2e/upgrade $(PYTEST_FLAGS)

test-upgrade: .venv/.dev ## Upgrade the last release to this checkout under load, as e2e runs
	$(PYTEST) --verbose tests/e2e/upgrade $(PYTEST_FLAGS)

soak: .venv/.dev ## The long runs: 3,000 random histories for the planner, and 40 rollouts under load
	SEEDS=3000 $(BIN)/pytest tests/unit/operator/rollout/test_plan_properties.py --numprocesses=2
	ROLLOUTS=40 $(BIN)/pytest tests/e2e/test_gate.py -k one_after_another

soak-server: .venv/.dev ## Thirty minutes of mixed traffic against the server (SOAK_FLAGS=--help)
	$(BIN)/python -m tests.soak $(SOAK_FLAGS)

fuzz: .venv/.dev ## Fuzz the server (FUZZ_FLAGS=--help)
	$(BIN)/python -m tests.fuzz $(FUZZ_FLAGS)

examples: .venv/.dev .cache/examples/venv/.installed ## Compare real models with their own libraries
	$(BIN)/pytest tests/examples $(PYTEST_FLAGS)

bench: .venv/.dev .cache/bench/venv/.installed ## Measure Modelet and four other servers (BENCH_FLAGS=--help)
	.cache/bench/venv/bin/python -m benchmarks $(BENCH_FLAGS)

bench-text: .venv/.dev .cache/bench/venv/.installed ## Measure embeddings and reranking, beside Infinity
	.cache/bench/venv/bin/python -m benchmarks.texts $(BENCH_FLAGS)

bench-pipeline: .venv/.dev ## Measure a pipeline of three steps against calling them in turn
	$(BIN)/python -m benchmarks.pipeline $(BENCH_FLAGS)

bench-capture: .venv/.dev ## Measure what capturing every request costs a real model
	$(BIN)/python -m benchmarks.capture $(BENCH_FLAGS)

bench-node: .venv/.dev ## Measure waking from zero and the canary's hop on a throwaway node (as root)
	$(BIN)/python -m benchmarks.node $(BENCH_FLAGS)

scale: .venv/.dev ## Measure the operator with 1,000 and 5,000 services (SCALE_FLAGS=--help)
	$(BIN)/python -m benchmarks.scale $(SCALE_FLAGS)

images: ## Build the images (ENGINE=docker, podman or buildah)
	scripts/build-images $(IMAGES)

install: ## Build the images and install the chart on kind, minikube, or through REGISTRY=HOST/PATH
	scripts/install $(IMAGES)

dist: | $(BIN)/pip ## Build the wheels and the chart into dist/ (REGISTRY=HOST/PATH for its images)
	$(PIP_INSTALL) --requirement requirements/build.txt
	PYTHON=$(BIN)/python scripts/package

generate: .venv/.dev ## Rewrite the CRD, its copies and the chart's reference, and compile the .proto files
	$(BIN)/python scripts/compile_protos.py
	$(BIN)/python -m modelet_operator.crd
	$(BIN)/python scripts/chart_reference.py

# xgboost-cpu stands in for the xgboost that MLServer asks for, which brings CUDA.
lock: .venv/.dev ## Pin requirements/ from pyproject.toml (LOCK_FLAGS=--upgrade for newer versions)
	$(PIN) pyproject.toml --all-extras --group dev $(LOCK_FLAGS) --output-file requirements/dev.txt
	for group in build operator runtime-cpu runtime-cuda runtime-tabular runtime-tensorflow; do \
	  $(PIN) --group $$group --constraint requirements/dev.txt $(LOCK_FLAGS) \
	    --output-file requirements/$$group.txt || exit; \
	done
	$(PIN) --group clients $(LOCK_FLAGS) --output-file requirements/clients.txt
	echo tensorflow-serving-api | \
	  $(PIN) - --no-deps $(LOCK_FLAGS) --output-file requirements/tensorflow-client.txt
	for group in bench peer-kserve peer-mlserver peer-mosec peer-triton; do \
	  grep -E '^(onnxruntime|pandas|scikit-learn|xgboost-cpu)==' requirements/dev.txt | \
	    $(PIN) --group $$group --constraint - $(LOCK_FLAGS) \
	    $(addprefix --no-emit-package=,xgboost nvidia-nccl-cu12 nvidia-nccl-cu13) \
	    --output-file requirements/$$group.txt || exit; \
	done
	for group in peer-infinity peer-sentence-transformers; do \
	  $(PIN) --group $$group $(LOCK_FLAGS) --output-file requirements/$$group.txt && \
	    sed -E -i.bak '/^(cuda-|nvidia-|triton)/d' requirements/$$group.txt && \
	    rm requirements/$$group.txt.bak || exit; \
	done

# pip is the last thing that venv installs, so a set-up that broke off is done again.
$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Modelet needs Python 3.11 or later. Name one with PYTHON=, such as PYTHON=python3.13.")'
	$(PYTHON) -m venv .venv

.venv/.runtime: $(PACKAGE) requirements/runtime-cpu.txt | $(BIN)/pip
	$(PIP_INSTALL) --no-compile --requirement requirements/runtime-cpu.txt --editable .
	@touch $@

# TensorFlow Serving's stubs are pinned apart, or they would bring in a second TensorFlow.
.venv/.dev: $(PACKAGE) requirements/dev.txt requirements/tensorflow-client.txt | $(BIN)/pip
	$(PIP_INSTALL) --constraint requirements/dev.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --editable . --reinstall-package modelet \
	  --requirement requirements/dev.txt --requirement requirements/tensorflow-client.txt
	@touch .venv/.runtime $@

.cache/bench/venv/.installed: requirements/bench.txt | $(BIN)/pip
	$(BIN)/python -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --no-compile \
	  --requirement $<
	@touch $@

.cache/examples/venv/.installed: examples/requirements.txt | $(BIN)/pip
	$(BIN)/python -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	@touch $@
