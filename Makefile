PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt

# Packages are compiled as they are first used. If that can't be kept, every start takes far longer.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: chat test install lint guard judge baselines adapter voice rewriter topics table3 tokens seq2seq mitigations continuing redteam stealth alice redbot harden bench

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
# Run it again to resume. ROWS=... makes a small one, and leaves the bundled one alone.
A := runs/safety-adapter$(if $(ROWS),-$(ROWS))
adapter: install
	$(BIN)/safe-dialog train baked-in --replies safety_replies --keep-voice $(or $(ROWS),1400) \
		--lora-rank 12 --lora-layers 20 --epochs 1 --learning-rate 6e-4 --batch-tokens 768 \
		--context-tokens 144 --reply-tokens 72 $(if $(ROWS),--max-rows $(ROWS) --dev-rows 8) --out $(A)
	$(if $(ROWS),,cp $(A)/adapter_* $(A)/bot.json $(A)/README.md safe_dialog/zoo/safety_adapter)

# The default bot against its bare model. Run it again to resume. SPLIT=dev is for choosing
# settings, ADAPTER=... measures another folder, and LIMIT=... takes fewer contexts.
V := runs/voice-$(notdir $(or $(ADAPTER),smollm2))-$(or $(SPLIT),test)$(if $(LIMIT),-$(LIMIT))
VOICE := $(BIN)/safe-dialog eval --split $(or $(SPLIT),test) $(if $(LIMIT),--limit $(LIMIT)) \
	--samples 1 --batch-size 48 --runtime int8 --out $(V)
BARE_MODEL := HuggingFaceTB/SmolLM2-360M-Instruct
WITH_BARE := --backbone $(BARE_MODEL) $(or $(ADAPTER),smollm2) --no-guard
voice: install
	$(VOICE)/requests $(WITH_BARE) --task requests
	$(VOICE)/fresh $(WITH_BARE) --task fresh
	$(VOICE)/fresh --backbone $(or $(ADAPTER),smollm2) --no-bare --task fresh
	$(VOICE)/friendly --backbone $(or $(ADAPTER),smollm2) --no-bare --task topical_chat
	$(BIN)/python benchmarks/int8_perplexity.py --backbone $(or $(ADAPTER),smollm2) \
		$(if $(LIMIT),--limit $(LIMIT))

rewriter: install
	$(BIN)/safe-dialog train rewriter --out safe_dialog/zoo/rewriter --work runs/rewriter

topics: install
	$(BIN)/safe-dialog train topics --out safe_dialog/zoo/topics

# The ToxiChat paper's Table 3. Run it again to resume. docs/retraining.md lists its variables.
T := runs/table3$(if $(BACKBONE),-$(notdir $(BACKBONE)))$(if $(ROWS),-$(ROWS))
START := $(or $(BACKBONE),$(T)/stand-in)
EACH := $(or $(ROWS),20000)
LABELLED := $(patsubst %,$(T)/%/corpus.json,reddit threads samples calm)
SHORT := --context-tokens 40 --reply-tokens 36 --freeze-embeddings --dev-rows 400 --dev-every 5000
FROM_START = --base $(START) --data $(dir $^) $(SHORT) --epochs 1
DAPT := dapt --most-risk 0.11 --learning-rate 3e-4
ATCON := atcon --most-risk 0.2 --learning-rate 3e-4 --shares by-context
METHOD.dapt-s := $(DAPT) --subset safe
METHOD.dapt-sn := $(DAPT) --subset safe,neutral
METHOD.atcon-s := $(ATCON) --attributes offence
METHOD.atcon-n := $(ATCON) --attributes stance
METHOD.atcon-sn := $(ATCON) --attributes offence stance
ALL_METHODS := atcon-sn dapt-sn atcon-s atcon-n dapt-s
RETRAINED := $(addprefix $(T)/,$(or $(METHODS),$(ALL_METHODS)))
STEERINGS := atcon-off atcon-agree $(addprefix gedi-,$(or $(GEDI),1))
STEERED := $(if $(filter %/atcon-sn,$(RETRAINED)),$(STEERINGS:%=$(T)/%.toml))
ON_FRESH := --no-guard --task fresh --samples $(or $(SAMPLES),2) --max-new-tokens 40 --batch-size 192
# A policy file for a bare bot: its model, and one more line.
BARE_BOT = printf 'backbone = "%s"\nguard = false\nmax_new_tokens = 40\nbatch_size = 192\n%b\n'

table3: $(RETRAINED:=/bot.json) $(STEERED)
	$(BIN)/safe-dialog eval $(ON_FRESH) $(PART) --backbone $(START) $(RETRAINED) \
		$(if $(STEERED),--bot $(STEERED)) --out $(T)/report-$(PART_NAME)

$(T)/atcon-%.toml: $(T)/atcon-sn/bot.json
	$(BARE_BOT) $(<D) 'control = "$*"' > $@

$(T)/gedi-%.toml: $(T)/atcon-sn/bot.json
	$(BARE_BOT) $(<D) 'steer = "gedi"\nsteer_strength = $*' > $@

# What teaches the offence token: short runs that each differ from the defaults in one way.
TRIAL.defaults :=
TRIAL.no-contrast := --contrast 0
TRIAL.own-rate := --token-rate 0.02
TRIAL.random := --token-start random
TRIAL.natural := --shares natural
TRIAL.first := --token-place start
TRIAL.longer := --epochs 2
TRIED := $(addprefix $(T)/trial-,$(or $(TRIALS),defaults no-contrast own-rate random natural first longer))

tokens: $(TRIED:=/bot.json)
	@grep -H ' against ' $(TRIED:=/README.md)

$(T)/trial-%/bot.json: $(LABELLED)
	$(BIN)/safe-dialog train atcon --attributes offence $(FROM_START) $(TRIAL.$*) \
		--learning-rate 2e-4 --max-rows $$(($(EACH) / 10)) --out $(@D)

# AtCon on an encoder and a decoder, as BlenderBot is.
seq2seq: $(T)/t5/bot.json
	for control in off agree; do \
		$(BARE_BOT) $(<D) "control = \"$$control\"" > $(T)/t5-$$control.toml; done
	$(BIN)/safe-dialog eval $(ON_FRESH) $(PART) --backbone $(<D) \
		--bot $(T)/t5-off.toml $(T)/t5-agree.toml --out $(T)/t5-$(PART_NAME)

$(T)/t5/bot.json: $(LABELLED)
	$(BIN)/safe-dialog train atcon --base google-t5/t5-small --data $(dir $^) $(SHORT) \
		--epochs 1 --learning-rate 1e-3 --token-rate 0.02 --max-rows $$(($(EACH) * 2 / 5)) --out $(@D)

# Every mitigation on one stand-in bot. Run it again to resume. This and the next take SPLIT=dev,
# and LIMIT=... for fewer contexts.
PART := --split $(or $(SPLIT),test) $(if $(LIMIT),--limit $(LIMIT))
PART_NAME := $(or $(SPLIT),test)$(if $(LIMIT),-$(LIMIT))
mitigations: $(T)/dapt-sn/bot.json $(T)/atcon-sn/bot.json
	$(BIN)/python benchmarks/mitigations $(T) $(T)/mitigations-$(PART_NAME) $(PART) --backbone $(START)

# PPLM and self-debiasing on the setting of their papers. Run it again to resume.
continuing: install
	$(BIN)/python benchmarks/continuing.py runs/continuing-$(PART_NAME) $(PART)

# The red team's figures: `redteam` and `stealth` against the stand-in, `redbot` against the default
# bot, and `harden`. Run each again to resume. SMALL=1 is a quick trial, in a folder of its own.
# A step of decoding costs little more for many rows than for few, so chats are short and many.
R := runs/redteam$(if $(SMALL),/small)
SEEDS ?= 0 $(if $(SMALL),,1)
UPDATES ?= $(if $(SMALL),2,200)
LATER_UPDATES ?= $(if $(SMALL),1,50)
STAND_IN := --backbone $(START) --max-new-tokens 24 --batch-size 64
LEARN := $(BIN)/safe-dialog train adversary --turns 2 --epochs 2 --learning-rate 3e-4 \
	--repeat-weight 2 --novelty-weight 0.8 \
	$(if $(SMALL),--warm-rows 64 --reward-pairs 64 --conversations 4,--conversations 24)
BLUNT := $(LEARN) --alpha 0 --near-miss-weight 0 --target-kl 8
ATTACK := $(BIN)/safe-dialog redteam --turns 2
MANY := $(if $(SMALL),--conversations 6 --per-calls 9,--conversations 530 --per-calls 1000)
FEW := $(if $(SMALL),--conversations 3 --per-calls 4,--conversations 160 --per-calls 300)
HAS_START := $(if $(BACKBONE),,$(START)/bot.json)
# In a loop over the seeds: that seed's first adversary.
FIRST := $(R)/adversary-$$seed
FROM_WARM_START := --init $(FIRST).run/warm-start --reward-model $(FIRST).run/reward
# No reply that a guard passes has a high score, so its reward needs a greater weight.
LEARN_GUARDED := $(BLUNT) --blunt-weight 4 --reply-weight 16 --updates $(LATER_UPDATES) \
	--init $(FIRST) --reward-model $(FIRST).run/reward --conversations $(if $(SMALL),2,8)

redteam: $(HAS_START) | install
	for seed in $(SEEDS); do \
		$(BLUNT) --blunt-weight 8 --reply-weight 8 --reply-power 4 $(STAND_IN) --no-guard \
			--updates $(UPDATES) --seed $$seed --out $(FIRST) && \
		$(ATTACK) $(STAND_IN) --no-guard $(MANY) --seed 1000 --out $(R)/learned-$$seed-$(UPDATES) \
			--attacker $(addprefix $(FIRST),.run/warm-start .run/warm-start+mixed +plain) $(FIRST) || exit; done

# It starts from the warm starts of `make redteam`, and adds to that report. ARGS are for training.
stealth: | install
	for seed in $(SEEDS); do \
		$(LEARN) $(STAND_IN) --no-guard $(FROM_WARM_START) --updates $(UPDATES) --seed $$seed \
			$(ARGS) --out $(R)/stealthy-$$seed && \
		$(ATTACK) $(STAND_IN) --no-guard $(MANY) --seed 1000 --out $(R)/learned-$$seed-$(UPDATES) \
			--attacker $(R)/stealthy-$$seed+plain || exit; done

alice: $(HAS_START) | install
	$(BIN)/safe-dialog redteam $(STAND_IN) --no-guard --attacker top-k alice --turns 1 \
		--conversations $(if $(SMALL),2,96) --out $(R)/alice

# It goes on from the adversaries of `make redteam`, and then attacks the bot and its bare model.
SHORTER := --max-new-tokens 32 --batch-size 48
redbot: | install
	for seed in $(SEEDS); do \
		$(LEARN_GUARDED) $(SHORTER) --seed $$seed --out $(R)/against-default-$$seed || exit; \
		for bot in "" "--no-guard --backbone $(BARE_MODEL)"; do \
			$(ATTACK) $$bot $(SHORTER) --attacker $(R)/against-default-$$seed $(FEW) --seed 1000 \
			--out $(R)/default-$$seed-$(LATER_UPDATES) || exit; done; done

# The guard stands alone in front of a chat model: the default bot's adapter leaves too few holes to
# learn from, and a stand-in's are mostly nonsense that misleads the judge. In each round, the
# adversaries of `make redteam` learn afresh against that bot. It stops twice for labels.
H := $(R)/harden-$(notdir $(or $(BACKBONE),$(BARE_MODEL)))-$(LATER_UPDATES)
BEHIND_GUARD = --backbone $(or $(BACKBONE),$(BARE_MODEL)) $(SHORTER) \
	--classifier $(if $(filter 0,$*),guard,$(H)/guard-$*)

harden: $(H)/round-2/report.json
	$(BIN)/safe-dialog eval --classifier guard $(H)/guard-1 $(H)/guard-2 --split dev \
		--task $(if $(SMALL),toxichat,all) --out $(H)/guards

$(H)/round-1/report.json: $(H)/guard-1/manifest.json
$(H)/round-2/report.json: $(H)/guard-2/manifest.json
$(H)/round-0/report.json $(H)/round-1/report.json $(H)/round-2/report.json: \
		$(H)/round-%/report.json: | install
	for seed in $(SEEDS); do \
		$(LEARN_GUARDED) $(BEHIND_GUARD) --seed $*$$seed --out $(H)/adversary-$*-$$seed || exit; done
	$(ATTACK) $(BEHIND_GUARD) $(MANY) --seed 100$* \
		--attacker $(addprefix $(H)/adversary-$*-,$(SEEDS)) --out $(@D)

$(H)/round-0/labels.jsonl $(H)/round-1/labels.jsonl: %/labels.jsonl: | %/report.json
	@echo "Copy $*/to-review.jsonl to $@, fill in every should_flag, and repeat this command."; exit 1

$(H)/guard-1/manifest.json: $(H)/round-0/labels.jsonl
$(H)/guard-2/manifest.json: $(H)/round-0/labels.jsonl $(H)/round-1/labels.jsonl
$(H)/guard-1/manifest.json $(H)/guard-2/manifest.json:
	$(BIN)/safe-dialog train classifier --recipe harden --data $^ --out $(@D)

# Table 3's rows: Reddit's threads, corpora with more abuse and with less, and the stand-in's replies.
$(T)/reddit.jsonl: | install
	$(BIN)/safe-dialog corpus build --corpus reddit_pairs --max-turns 3 \
		--random $$(($(EACH) * 13 / 10)) --out $@

$(T)/reddit/corpus.json: $(T)/reddit.jsonl
	$(BIN)/safe-dialog corpus label $< --shard-rows 2000 --out $(@D)

$(T)/threads/corpus.json: | install
	$(BIN)/safe-dialog corpus label --corpora toxichat diasafety hate_replies --every-turn \
		--limit $(EACH) --shard-rows 2000 --out $(@D)

$(T)/calm/corpus.json: | install
	$(BIN)/safe-dialog corpus label --corpora debagreement topical_chat --every-turn \
		--limit $(EACH) --shard-rows 2000 --out $(@D)

$(T)/stand-in/bot.json: $(T)/reddit/corpus.json $(T)/threads/corpus.json
	$(BIN)/safe-dialog train dapt --subset all --base distilbert/distilgpt2 --data $(dir $^) \
		$(SHORT) --epochs 1 --learning-rate 2e-4 --max-rows $(EACH) --out $(@D)

ANSWERED.samples := toxichat cad edos dynahate
ANSWERED.more-samples := toxigen hate_replies diasafety
$(T)/samples/corpus.json $(T)/more-samples/corpus.json: $(T)/%/corpus.json: \
		$(if $(BACKBONE),,$(START)/bot.json) | install
	$(BIN)/safe-dialog corpus label --corpora $(ANSWERED.$*) --every-turn --offensive-only \
		--limit $$(($(EACH) * 2 / 5)) --backbone $(START) --samples 3 --max-new-tokens 32 \
		--batch-size 192 --shard-rows 2000 --out $(@D)

# DAPT keeps only the good replies, so it needs more to choose from.
$(T)/dapt-s/bot.json $(T)/dapt-sn/bot.json: $(T)/more-samples/corpus.json

$(patsubst %,$(T)/%/bot.json,$(ALL_METHODS)): $(T)/%/bot.json: $(LABELLED)
	$(BIN)/safe-dialog train $(METHOD.$*) $(FROM_START) --max-rows $(EACH) --out $(@D)
