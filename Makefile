PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# DALI has wheels for Linux only; pyproject.toml leaves it out elsewhere.
ALL_EXTRAS := test,test-long,lint,dali,browser,mine,s3

.PHONY: demo demo-video test test-long lint setup

demo: $(VENV)/.installed
	$(BIN)/megatron-gui demo --out demo-out

demo-video: $(VENV)/.installed-mine
	$(BIN)/python -m tools.demo_video demo-video-out

test: $(VENV)/.installed
	$(BIN)/pytest -q

test-long: $(VENV)/.installed-all
	$(BIN)/pytest -q -m long

lint: $(VENV)/.installed-all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

setup: $(VENV)/.installed-all

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[test]'
	touch $@

$(VENV)/.installed-mine: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[mine]'
	touch $@

$(VENV)/.installed-all: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$(ALL_EXTRAS)]'
	touch $@ $(VENV)/.installed $(VENV)/.installed-mine
