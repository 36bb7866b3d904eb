# Every target does its own set-up in .venv.
PYTHON ?= python3
BIN := .venv/bin
RUN := $(BIN)/python -m lesion_agreement
# ARGS goes to `train`, for example ARGS="launcher=slurm".
ARGS ?=
BENCH_DATA ?= ../shared/data
IMA ?= outputs/downloads/imapp

.PHONY: install demo test test-slow lint test-launchers test-label-studio docs bench bench-long experiments bench-gpu paper paper-ima

install: .venv/installed

.venv/installed: pyproject.toml
	@echo "Installing into .venv. The first time takes some minutes."
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/dev: .venv/installed
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@

.venv/bench: .venv/dev
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	touch $@

.venv/launchers: .venv/dev
	$(BIN)/python -m pip install --quiet --editable ".[slurm,ray]"
	touch $@

demo: install
	$(RUN).audit
	$(RUN).train -m experiment=demo $(ARGS)
	$(RUN).analyze study=outputs/demo
	@echo "The demo used synthetic lesions. Its results:"
	@echo "  agreement  outputs/demo/audit/report.html"
	@echo "  study      outputs/demo/report.html, results.csv, anova.csv"

test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4

# The manual's commands on small budgets, and the thorough fault tests.
test-slow: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -m slow --numprocesses=auto --maxprocesses=4

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/mypy

# Needs root, and Debian's slurm-wlm, munge and iproute2.
test-launchers: .venv/launchers
	tests/cli/with_test_cluster.sh $(BIN)/python -m pytest -m cluster tests/cli/test_launchers.py

# Label Studio needs other versions of some libraries, so it gets an environment of its own.
LABEL_STUDIO ?= .venv/label-studio/bin/label-studio
.venv/label-studio/bin/label-studio: | .venv/installed
	$(PYTHON) -m venv .venv/label-studio
	.venv/label-studio/bin/python -m pip install --quiet "label-studio>=1.23,<1.24"

# Needs Chromium. The server listens on loopback, with its analytics, version check and error reports off.
test-label-studio: .venv/dev $(LABEL_STUDIO)
	LABEL_STUDIO="$(abspath $(LABEL_STUDIO))" $(BIN)/python -m pytest -m label_studio tests/review

# Writes the reference from the source, and the manual's site into site/. A broken link fails it.
docs: .venv/dev
	$(BIN)/python docs/generate_reference.py
	$(BIN)/mkdocs build --strict --quiet

# The tables of docs/speed.md: ten to twenty minutes on two idle cores.
BENCH = $(BIN)/python -m benchmarks
bench: .venv/bench
	$(BENCH).training --data "$(BENCH_DATA)"
	$(BENCH).views
	$(BENCH).audit --data "$(BENCH_DATA)" --count 16
	$(BENCH).audit --data "$(BENCH_DATA)"
	$(RUN).train recipe=demo data.size=256 trainer.max_epochs=2 data.root="$(BENCH_DATA)/isic_multi" output_dir=outputs/bench
	for count in 16 160; do $(BENCH).prediction --checkpoint outputs/bench --count $$count \
		--images "$(BENCH_DATA)/isic_fullsize/images" --truth "$(BENCH_DATA)/isic_fullsize/masks" || exit; done
	$(BENCH).evaluation --data "$(BENCH_DATA)"
	$(BENCH).attributes --images "$(BENCH_DATA)/isic_fullsize"
	$(BENCH).analysis
	$(BENCH).commands

# Growth and sweeps: about an hour.
bench-long: .venv/bench
	$(BENCH).commands --sweep
	$(BENCH).cache --data "$(BENCH_DATA)"
	$(BENCH).review --data "$(BENCH_DATA)"
	$(BENCH).scale
	$(BENCH).scale --probe

# Most figures of docs/results.md: about fourteen hours of one core.
experiments: .venv/bench
	rm -rf outputs/bench_probe outputs/bench_loop outputs/bench_recipes outputs/bench_few_masks outputs/bench_beyond_quick
	for name in recipes beyond_quick probe few_masks less_is_more outlines styles loop second_opinion duplicates; do \
		$(BENCH).$$name --data "$(BENCH_DATA)" || exit; done
	for set in isic pad_ufes; do $(BENCH).annotation --data "$(BENCH_DATA)" --set $$set || exit; done
	$(BENCH).twins --data "$(BENCH_DATA)" --attributes outputs/bench_recipes/attributes

# Needs no data, weights or network.
bench-gpu: install
	$(BIN)/python -m benchmarks.gpu

# The paper's study on DATA, tested on whichever of ISIC, PH2 and DERMOFIT are given.
TEST_SETS = $(if $(ISIC),+test_sets.isic="$(ISIC)") $(if $(PH2),+test_sets.ph2="$(PH2)") \
	$(if $(DERMOFIT),+test_sets.dermofit="$(DERMOFIT)")

paper: install
	$(if $(DATA),,$(error Give the training data: make paper DATA=DIR, or fetch it with make paper-ima))
	$(RUN).train -m experiment=less_is_more data.root="$(DATA)" $(TEST_SETS) $(ARGS)
	$(if $(findstring dry_run=true,$(ARGS)),,$(RUN).analyze study=outputs/less_is_more)

paper-ima: install
	$(RUN).download dataset=imapp output_dir="$(IMA)" $(DOWNLOAD_ARGS)
	$(MAKE) paper DATA="$(IMA)/multi.csv" ISIC="$(IMA)/test.csv" \
		ARGS="data.overlap=drop_from_test data.lesion_color=white $(ARGS)"
