PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt

.PHONY: chat test install lint guard judge baselines

chat: install
	$(BIN)/parlai interactive -m safe_dialog $(ARGS)

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

install: $(VENV)/.installed

# ParlAI's own pins can't be met beside current transformers, so it goes in without them.
$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: run make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	@echo "Installing; the first time takes a few minutes."
	$(PIP) --editable ".[train,parlai,dev]"
	$(PIP) --no-deps parlai
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rebuild a shipped model, measure it, and rewrite its card. Run it again to resume.
guard judge: install
	$(BIN)/safe-dialog train classifier --recipe $@ --out safe_dialog/zoo/$@ --work runs/$@
	$(BIN)/safe-dialog eval --classifier $@ --task all --update-card

baselines: install
	for name in nbow pair causal; do \
		$(BIN)/safe-dialog train classifier --recipe $$name --out runs/$$name || exit; done
	$(BIN)/safe-dialog eval --classifier runs/nbow runs/pair runs/causal guard judge
