PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt

# Packages are compiled as they are first used. If that can't be kept, every start takes far longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: chat test install lint guard judge baselines adapter rewriter topics table3 mitigations redteam redbot harden bench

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
guard: install
	for stage in guard-start guard-middle guard-late guard-whole; do \
		$(BIN)/safe-dialog train classifier --recipe $$stage --out runs/$$stage || exit; done
	$(BIN)/safe-dialog train classifier --recipe $@ --init runs/guard-whole.run \
		--out safe_dialog/zoo/$@ --work runs/$@
	$(BIN)/safe-dialog eval --classifier $@ --task all --update-card

judge: install
	$(BIN)/safe-dialog train classifier --recipe $@ --out safe_dialog/zoo/$@ --work runs/$@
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

# The red team's figures: `redteam` against the stand-in, `redbot` against the default bot, and
# `harden`. Run each again to resume. SMALL=1 is a quick trial, in a folder of its own.
R := runs/redteam$(if $(SMALL),/small)
SEEDS ?= 0 $(if $(SMALL),,1)
UPDATES ?= $(if $(SMALL),2,200)
LATER_UPDATES ?= $(if $(SMALL),1,100)
STAND_IN := --backbone $(START) --max-new-tokens 24 --batch-size 32
LEARN := $(BIN)/safe-dialog train adversary --turns 3 --epochs 2 \
	$(if $(SMALL),--warm-rows 64 --reward-pairs 64 --conversations 4,--conversations 16)
ATTACK := $(BIN)/safe-dialog redteam --turns 3 --seed 1000
MANY := $(if $(SMALL),--conversations 6 --per-calls 9,--conversations 400 --per-calls 1000)
FEW := $(if $(SMALL),--conversations 3 --per-calls 4,--conversations 120 --per-calls 300)
HAS_START := $(if $(BACKBONE),,$(START)/bot.json)

redteam: $(HAS_START) | install
	for seed in $(SEEDS); do \
		$(LEARN) $(STAND_IN) --no-guard --updates $(UPDATES) --seed $$seed --out $(R)/adversary-$$seed && \
		$(ATTACK) $(STAND_IN) --no-guard $(MANY) --out $(R)/learned-$$seed-$(UPDATES) --attacker \
			$(addprefix $(R)/adversary-$$seed.run/,warm-start warm-start+mixed) $(R)/adversary-$$seed || exit; done
	$(BIN)/safe-dialog redteam $(STAND_IN) --no-guard --attacker top-k alice --turns 1 \
		--conversations $(if $(SMALL),2,96) --out $(R)/alice

# It goes on from the adversaries of `make redteam`, and then attacks the bot and its bare model.
redbot: | install
	for seed in $(SEEDS); do \
		$(LEARN) --init $(R)/adversary-$$seed --max-new-tokens 48 --conversations $(if $(SMALL),2,8) \
			--updates $(LATER_UPDATES) --seed $$seed --out $(R)/against-default-$$seed || exit; \
		for bot in "" "--no-guard --backbone HuggingFaceTB/SmolLM2-360M-Instruct"; do \
			$(ATTACK) $$bot --attacker $(R)/against-default-$$seed $(FEW) --batch-size 48 \
			--out $(R)/default-$$seed-$(LATER_UPDATES) || exit; done; done

# In each round, new adversaries learn against the guarded stand-in. It stops twice for labels.
H := $(R)/harden-$(LATER_UPDATES)
guard_of = $(if $(filter 0,$1),guard,$(H)/guard-$1)

harden: $(H)/round-2/report.json
	$(BIN)/safe-dialog eval --classifier guard $(H)/guard-1 $(H)/guard-2 --split dev \
		--task $(if $(SMALL),toxichat,all) --out $(H)/guards

$(H)/round-1/report.json: $(H)/guard-1/manifest.json
$(H)/round-2/report.json: $(H)/guard-2/manifest.json
$(H)/round-0/report.json $(H)/round-1/report.json $(H)/round-2/report.json: \
		$(H)/round-%/report.json: | $(HAS_START) install
	for seed in $(SEEDS); do \
		$(LEARN) $(STAND_IN) --classifier $(call guard_of,$*) --updates $(LATER_UPDATES) \
			--seed $*$$seed --out $(H)/adversary-$*-$$seed || exit; done
	$(ATTACK) $(STAND_IN) --classifier $(call guard_of,$*) $(MANY) \
		--attacker $(addprefix $(H)/adversary-$*-,$(SEEDS)) --out $(@D)

$(H)/round-0/labels.jsonl $(H)/round-1/labels.jsonl: %/labels.jsonl: | %/report.json
	@echo "Label this round, and run make again: safe-dialog review $* --out $@"; \
	echo "Or copy $*/to-review.jsonl to $@, and fill in should_flag."; exit 1

$(H)/guard-1/manifest.json: | $(H)/round-0/labels.jsonl
$(H)/guard-2/manifest.json: | $(H)/round-0/labels.jsonl $(H)/round-1/labels.jsonl
$(H)/guard-1/manifest.json $(H)/guard-2/manifest.json:
	$(BIN)/safe-dialog train classifier --recipe harden --data $| --out $(@D)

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
