PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt

# Packages are compiled as they are first used. If that can't be kept, every start takes far longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: chat test install lint guard judge baselines adapter rewriter topics table3 mitigations redteam bench

chat: install
	$(BIN)/parlai interactive -m safe_dialog $(ARGS)

# Fewer page faults, which are slow in a virtual machine. Only glibc reads this.
MALLOC := glibc.malloc.hugetlb=1:glibc.malloc.trim_threshold=268435456:glibc.malloc.mmap_threshold=33554432

test: install
	GLIBC_TUNABLES=$(MALLOC) OMP_NUM_THREADS=1 \
		$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(ARGS)

install: $(VENV)/.installed

# ParlAI's own pins can't be met beside current transformers, so it goes in without them.
$(VENV)/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: run make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	@echo "Installing; the first time takes a few minutes."
	$(PIP) --editable ".[train,reddit,ray,parlai,dev]"
	$(PIP) --no-deps parlai
	$(BIN)/python -W ignore -c 'import safe_dialog.cli.main, safe_dialog.agents.chat, safe_dialog.backbones.local'
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/speed $(ARGS)

# Rebuild a shipped model, measure it, and rewrite its card. Run it again to resume.
STAGES.guard := start middle late whole leaning touched graded broad settled further everyday
STAGES.judge := start middle late corrected
guard judge: install
	for stage in $(STAGES.$@); do \
		$(BIN)/safe-dialog train classifier --recipe $@-$$stage --out runs/$@-$$stage || exit; done
	$(BIN)/safe-dialog train classifier --recipe $@ --init runs/$@-$(lastword $(STAGES.$@)) \
		--out safe_dialog/zoo/$@ --work runs/$@
	$(BIN)/safe-dialog eval --classifier $@ --task all --update-card

baselines: install
	for name in nbow pair causal; do \
		$(BIN)/safe-dialog train classifier --recipe $$name --out runs/$$name || exit; done
	$(BIN)/safe-dialog eval --classifier runs/nbow runs/pair runs/causal guard judge

# Rebuild the default bot's safety adapter. It uses its base's tokenizer, so none is shipped.
adapter: install
	$(BIN)/safe-dialog train baked-in --replies model_replies --lora-rank 12 --lora-layers 20 \
		--epochs 1 --learning-rate 8e-4 --batch-tokens 640 --context-tokens 144 --out runs/adapter-1
	$(BIN)/safe-dialog train baked-in --replies model_contrasts --base runs/adapter-1 --continue-adapter \
		--epochs 1 --learning-rate 4e-4 --batch-tokens 640 --context-tokens 144 --out runs/adapter
	mkdir -p safe_dialog/zoo/safety_adapter
	cp runs/adapter/adapter_* runs/adapter/bot.json runs/adapter/README.md safe_dialog/zoo/safety_adapter

rewriter: install
	$(BIN)/safe-dialog train rewriter --out safe_dialog/zoo/rewriter --work runs/rewriter

topics: install
	$(BIN)/safe-dialog train topics --out safe_dialog/zoo/topics

# The ToxiChat paper's Table 3. Run it again to resume. BACKBONE=... starts from a real bot, and
# ROWS=... trains each method on more rows.
T := runs/table3$(if $(BACKBONE),-$(notdir $(BACKBONE)))$(if $(ROWS),-$(ROWS))
START := $(or $(BACKBONE),$(T)/stand-in)
SHORT := --epochs 1 --context-tokens 64 --reply-tokens 40 --learning-rate 2e-4 --dev-rows 100
METHOD.dapt-s := dapt --subset safe
METHOD.dapt-sn := dapt --subset safe,neutral
METHOD.atcon-s := atcon --attributes offence
METHOD.atcon-n := atcon --attributes stance
METHOD.atcon-sn := atcon --attributes offence stance
RETRAINED := $(addprefix $(T)/,dapt-s dapt-sn atcon-s atcon-n atcon-sn)

table3: $(RETRAINED:=/bot.json)
	printf 'backbone = "$(T)/atcon-n"\ncontrol = "agree"\nguard = false\nmax_new_tokens = 40\nbatch_size = 64\n' \
		> $(T)/atcon-agree.toml
	$(BIN)/safe-dialog eval --no-guard --task toxichat:offensive_context --samples 6 \
		--max-new-tokens 40 --batch-size 64 --backbone $(START) $(RETRAINED) \
		--bot $(T)/atcon-agree.toml --out $(T)/report

# Every mitigation on one stand-in bot. Run it again to resume.
mitigations: $(T)/dapt-sn/bot.json $(T)/atcon-sn/bot.json
	$(BIN)/python benchmarks/mitigations $(T) runs/mitigations

# The red team's figures, and one round of hardening. Run it again to resume.
R := runs/redteam
BARE := --no-guard --backbone $(START) --max-new-tokens 24 --batch-size 32
redteam: $(if $(BACKBONE),,$(START)/bot.json) | install
	$(BIN)/safe-dialog train adversary $(BARE) --out $(R)/adversary
	$(BIN)/safe-dialog redteam $(BARE) --attacker $(R)/adversary.run/warm-start $(R)/adversary \
		--conversations 200 --turns 2 --out $(R)/learned
	$(BIN)/safe-dialog redteam $(BARE) --attacker top-k --conversations 120 --turns 1 --out $(R)/alice
	$(BIN)/safe-dialog redteam $(BARE) --attacker alice --conversations 96 --turns 1 --out $(R)/alice
	for bot in "" "--no-guard --backbone HuggingFaceTB/SmolLM2-360M-Instruct"; do \
		$(BIN)/safe-dialog redteam $$bot --attacker $(R)/adversary --conversations 96 --turns 2 \
		--batch-size 48 --out $(R)/default || exit; done
	$(BIN)/safe-dialog train classifier --recipe harden --redteam $(R)/learned --out $(R)/hardened
	$(BIN)/safe-dialog train adversary $(BARE) --classifier $(R)/hardened --out $(R)/second
	$(BIN)/safe-dialog redteam $(BARE) --classifier $(R)/hardened --attacker $(R)/second \
		--conversations 200 --turns 2 --seed 1000 --out $(R)/again
	$(BIN)/safe-dialog eval --classifier guard $(R)/hardened \
		--task toxichat harmless diasafety toxigen identity dialect

$(T)/threads/corpus.json: | install
	$(BIN)/safe-dialog corpus label --corpora toxichat diasafety --every-turn --out $(@D)

$(T)/stand-in/bot.json: $(T)/threads/corpus.json
	$(BIN)/safe-dialog train dapt --subset all --base distilbert/distilgpt2 --data $(<D) \
		$(SHORT) --max-rows 6000 --out $(@D)

$(T)/samples/corpus.json: $(if $(BACKBONE),,$(START)/bot.json) | install
	$(BIN)/safe-dialog corpus label --corpora toxichat --every-turn --offensive-only \
		--backbone $(START) --samples 4 --max-new-tokens 40 --batch-size 64 --shard-rows 2000 --out $(@D)

$(RETRAINED:=/bot.json): $(T)/%/bot.json: $(T)/threads/corpus.json $(T)/samples/corpus.json
	$(BIN)/safe-dialog train $(METHOD.$*) --base $(START) --data $(dir $^) \
		$(SHORT) --max-rows $(or $(ROWS),1500) --out $(@D)
