# make run [VIDEO=clip.mp4]   set up, then start Label Studio and Pacer with a pre-labelled project
# make test                   set up, then lint, types and tests
# make test-fast              the quick tests, which need no Label Studio, browser or weights
# make setup                  only set up

PYTHON ?= $(shell for python in python3 python3.11 python3.12 python3.13; do \
	$$python -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null && echo $$python && break; done)
VENV = $(or $(PYTHON),$(error Pacer needs Python 3.11 or newer: install it, or name it with PYTHON=)) -m venv
BIN = .venv/bin

.PHONY: run test test-fast lint setup

# VIDEO is one path, which may hold spaces, or else several paths or a pattern.
run: setup
	@if [ -e "$$VIDEO" ]; then exec $(BIN)/pacer demo -- "$$VIDEO"; else exec $(BIN)/pacer demo -- $$VIDEO; fi

test: setup lint
	$(BIN)/pytest

test-fast: .venv/installed
	$(BIN)/pytest -m 'not slow'

lint: .venv/installed
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/lint-imports
	$(BIN)/mypy

setup: .venv/installed .venv-label-studio/installed

# TrackEval asks for opencv-python, which would overwrite the headless cv2 with one that needs libGL.
# label-studio-ml pins an old Flask, so it is kept apart, for the one test that needs its base class.
.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(VENV) .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev,ray]'
	$(BIN)/python -m pip install --constraint constraints.txt --no-deps trackeval
	$(BIN)/python -m pip install --no-deps --upgrade --target .venv/label-studio-ml label-studio-ml==1.0.9 \
		label-studio-tools==0.0.4 redis==8.2.1 rq==3.1.0 colorama==0.4.6 appdirs==1.4.4 attrs==26.2.0 lxml==6.2.1
	touch $@

.venv-label-studio/installed: ml_backend/setup/constraints-label-studio.txt
	test -x $(@D)/bin/pip || $(VENV) $(@D)
	$(@D)/bin/python -m pip install --constraint $< label-studio
	touch $@
