PYTHON ?= python3
BIN := .venv/bin
PARALLEL := -n 2 --dist worksteal
# Every bench target takes AGAINST, a commit to compare with.
COMPARE := $(if $(AGAINST),--against "$(AGAINST)")
BENCH := $(BIN)/python benchmarks/earlier.py $(COMPARE)

# uv installs no bytecode, so without a cache each process that a test starts would compile SciPy.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo lint test test-oldest docs bench-real bench-studies bench-pipeline bench-files bench-everyday bench-quickness bench-exact bench bench-frontier bench-accuracy bench-sensing bench-error-bars bench-losses bench-robust bench-tasks bench-mixed bench-series bench-ranking bench-tensors bench-cluster paper-berhu paper-mirror

demo: .venv/installed
	$(BIN)/python examples/demo.py

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	$(BIN)/pytest -q $(PARALLEL)

# With the oldest version that pyproject.toml allows of each dependency. TESTS picks some tests.
test-oldest: .venv-oldest/installed
	.venv-oldest/bin/pytest -q $(PARALLEL) $(TESTS)

docs: .venv/installed-dev
	$(BIN)/mkdocs build --strict --quiet
	@echo "The manual is at site/index.html"

# COMMIT replaces the working tree, and TABLES the list of tables.
bench-real: .venv/installed-bench .peers/lib/R/library/mice
	$(BIN)/python benchmarks/real.py --rscript .peers/bin/Rscript $(COMPARE) \
		$(if $(COMMIT),--commit "$(COMMIT)") $(if $(TABLES),--tables "$(TABLES)")

bench-studies: .venv/installed-bench .peers/lib/R/library/mice
	$(BIN)/python benchmarks/clusters.py --rscript .peers/bin/Rscript
	$(BIN)/python benchmarks/false_rules.py

bench-pipeline: .venv/installed-bench
	$(BENCH) benchmarks/pipeline.py

bench-files: .venv/installed
	$(BENCH) benchmarks/files.py

bench-everyday bench-quickness bench-exact: bench-%: .venv/installed-bench
	$(BENCH) benchmarks/$*.py

# RATINGS is the path of MovieLens ml-latest-small's ratings file.
bench: .venv/installed .peers/lib/R/library/mice
	$(BENCH) benchmarks/speed.py --rscript .peers/bin/Rscript $(if $(RATINGS),--ratings "$(RATINGS)")
	$(BENCH) benchmarks/scale.py

bench-frontier: .venv/installed-bench .peers/lib/R/library/mice
	$(BIN)/python benchmarks/frontier.py --rscript .peers/bin/Rscript --ratings "$(RATINGS)"

bench-accuracy: .venv/installed-bench
	$(BENCH) benchmarks/accuracy.py $(if $(RATINGS),--ratings "$(RATINGS)")

bench-sensing: .venv/installed-dev
	$(BENCH) benchmarks/sensing.py $(if $(RATINGS),--ratings "$(RATINGS)")
	$(BENCH) benchmarks/limit.py

# PANEL and SENSORS are the paths of synthdid's california_prop99.csv and of ETTh1.csv.
bench-error-bars: .venv/installed-bench
	$(BENCH) benchmarks/error_bars.py $(if $(PANEL),--panel "$(PANEL)") $(if $(SENSORS),--sensors "$(SENSORS)")

bench-losses: .venv/installed
	$(BENCH) benchmarks/losses.py $(if $(PANEL),--panel "$(PANEL)")

bench-robust: .venv/installed-dev
	$(BENCH) benchmarks/robust_pca.py
	$(BENCH) benchmarks/dynamic_mri.py

# CONJOINT is the path of Lenk's ratings of computers.
bench-tasks: .venv/installed-dev
	$(BENCH) benchmarks/multitask.py $(if $(CONJOINT),--lenk "$(CONJOINT)")
	$(BENCH) benchmarks/knees.py

bench-mixed: .venv/installed-bench
	$(BENCH) benchmarks/mixed.py

bench-series: .venv/installed-bench
	$(BENCH) benchmarks/series.py $(if $(PANEL),--panel "$(PANEL)") $(if $(SENSORS),--sensors "$(SENSORS)") $(if $(STATIONS),--stations "$(STATIONS)")

bench-ranking: .venv/installed-bench
	$(BENCH) benchmarks/ranking.py $(if $(RATINGS),--ratings "$(RATINGS)") $(if $(PLAYS),--plays "$(PLAYS)") $(if $(GOWALLA),--gowalla "$(GOWALLA)")

bench-tensors: .venv/installed-bench
	$(BENCH) benchmarks/tensors.py

bench-cluster: .venv/installed-dev
	$(BENCH) benchmarks/cluster.py

paper-berhu paper-mirror: paper-%: .venv/installed-dev
	$(BIN)/python benchmarks/$*_paper.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable ".[dev]"
	touch .venv/installed $@

.venv-oldest/installed: .venv/installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-oldest
	$(BIN)/uv pip install --quiet --python .venv-oldest --resolution lowest-direct --editable ".[test]"
	touch $@

.venv/installed-bench: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[bench]"
	touch .venv/installed $@

CONDA ?= micromamba
.peers/lib/R/library/mice:
	$(CONDA) create --yes --quiet --prefix ./.peers --channel conda-forge r-softimpute r-recosystem r-mice r-rpart r-lme4 r-pan
