PYTHON ?= python3
BIN := .venv/bin
export PATH := $(CURDIR)/.tools/newest:$(PATH)

NATS := .tools/newest/nats-server
OLDEST_NATS := .tools/oldest/nats-server
# Some tests are about what only this release does.
NATS_2_10 := .tools/2.10/nats-server
LOWEST := .tools/lowest
# `langchain-mcp-adapters` needs mcp 1, and the other tests have mcp 2.
MCP_1 := .tools/mcp-1
REFERENCES := .tools/references
GRAPHS ?= python
CLIENTS := tests/js/node_modules/.installed
BUNDLER := deploy/console/node_modules/.installed
EXAMPLE := examples/copilotkit/node_modules/.installed

.PHONY: dev test test-browser test-deploy lint bench bench-growth bench-recovery chaos setup
.PHONY: oracle oracle-api test-quick test-slow test-lowest test-oldest-nats test-image
.PHONY: console-libraries screenshot constraints

dev: .venv/.installed $(NATS)
	$(BIN)/runwire dev $(ARGS)

setup: .venv/.for-tests $(NATS) $(OLDEST_NATS) $(NATS_2_10) $(CLIENTS) $(MCP_1)/.installed

# The tests start hundreds of processes, which need not each compile the source.
test: MARKED := not slow
test-slow: MARKED := slow
test test-slow: setup
	$(BIN)/python -m compileall -q services shared tests/agents tests/support
	$(BIN)/pytest -n 3 --dist worksteal --ignore tests/browser --ignore tests/deploy --ignore tests/image \
		-m '$(MARKED)' $(ARGS)

test-oldest-nats: setup
	TEST_NATS_SERVER=$(CURDIR)/$(OLDEST_NATS) $(BIN)/pytest -n 3 --dist worksteal -m 'not slow' \
		tests/storage/test_journal_contract.py tests/system/promises tests/system/data \
		tests/system/faults/test_first_start.py tests/system/faults/test_takeover.py $(ARGS)

# On the lowest versions that pyproject.toml allows.
test-lowest: setup
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile -q pyproject.toml tests/lowest.txt --extra all --resolution lowest-direct \
		--python $(LOWEST) --no-header --no-annotate -o $(LOWEST)/lowest.txt
	$(BIN)/uv pip install -q --compile-bytecode --python $(LOWEST) -r $(LOWEST)/lowest.txt -e '.[all]' \
		hypothesis mcp psutil pytest pytest-asyncio pytest-timeout pytest-xdist testcontainers
	$(LOWEST)/bin/pytest -n 3 --dist worksteal -m 'not slow and not new_libraries' \
		-k 'not javascript and not per_call' tests/unit tests/system/promises \
		tests/system/agui/test_approvals.py tests/system/agui/test_translation.py \
		tests/system/faults/test_takeover.py tests/system/projects/test_any_graph.py \
		tests/system/unattended/test_single_execution.py tests/system/access/test_authentication.py $(ARGS)
	$(LOWEST)/bin/python -m tests.oracle --graphs 60

# The tests of decisions. They start no server.
test-quick: .venv/.for-tests $(CLIENTS)
	$(BIN)/pytest tests/unit $(ARGS)

# Needs Chromium on PATH.
test-browser: setup $(EXAMPLE) $(BUNDLER)
	$(BIN)/pytest tests/browser $(ARGS)

# Needs PostgreSQL, nginx, helm, docker-compose and promtool on PATH, and no Docker engine.
test-deploy: setup
	$(BIN)/pytest -n 2 tests/deploy $(ARGS)

# Needs root on Debian, buildah and debootstrap, and no Docker engine.
test-image: setup
	$(BIN)/pytest tests/image $(ARGS)

lint: .venv/.for-tests $(CLIENTS) $(BUNDLER)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	tests/js/node_modules/.bin/tsc -p tests/js/tsconfig.child.json
	tests/js/node_modules/.bin/tsc -p deploy/console/tsconfig.check.json
	tests/js/node_modules/.bin/biome ci --colors=off --error-on-warnings

bench: .venv/.for-tests $(NATS)
	$(BIN)/python -m bench $(ARGS)

bench-growth: .venv/.for-tests $(NATS)
	$(BIN)/python -m bench --growth $(ARGS)

bench-recovery: .venv/.for-tests $(NATS)
	$(BIN)/python -m bench.recovery

chaos: .venv/.for-tests $(NATS)
	$(BIN)/python -m tests.chaos $(ARGS)

oracle: setup
	$(BIN)/python -m tests.oracle $(ARGS)

# LangGraph's own servers are installed apart from the project, and only ever run.
oracle-api: setup $(REFERENCES)/python/.installed $(REFERENCES)/javascript/.installed
	$(BIN)/python -m tests.oracle.api --references $(REFERENCES)/$(GRAPHS) \
		--language $(GRAPHS) $(ARGS)
	$(BIN)/python -m tests.oracle.api.moving_in --references $(REFERENCES)/python

$(REFERENCES)/python/.installed: tests/oracle/api/references.txt
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install -q --python $(@D) -r $<
	touch $@

$(REFERENCES)/javascript/.installed: tests/oracle/api/package.json
	mkdir -p $(@D) && cp $< $(@D)
	cd $(@D) && npm install --no-audit --no-fund
	touch $@

console-libraries: $(BUNDLER)
	node deploy/console/bundle.mjs services/runwire_edge/console/static/vendor

screenshot: setup
	$(BIN)/python -m tests.browser.screenshot docs/console.png

constraints: .venv/.installed
	$(BIN)/uv pip compile -q pyproject.toml --all-extras --universal \
		--python-version 3.11 --no-header --no-annotate -o constraints.txt $(ARGS)

.venv/.installed: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Runwire needs Python 3.11 or newer. Name one: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install -q --disable-pip-version-check -c constraints.txt uv
	$(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[all]'
	touch $@

.venv/.for-tests: .venv/.installed
	$(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python -c constraints.txt -e '.[all,test]'
	touch $@

$(NATS) $(OLDEST_NATS) $(NATS_2_10): .tools/%/nats-server:
	deploy/fetch-nats.sh $* $@

$(MCP_1)/.installed: tests/system/protocols/mcp-1.txt .venv/.installed
	rm -rf $(@D)
	$(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python --no-deps --target $(@D) -r $<
	touch $@

$(CLIENTS): tests/js/package.json $(wildcard clients/js/*.js clients/js/*.ts clients/js/package.json)
	rm -rf tests/js/node_modules/@runwire tests/js/node_modules/.package-lock.json
	cd tests/js && npm install --no-audit --no-fund
	touch $@

$(EXAMPLE) $(BUNDLER): %/node_modules/.installed: %/package.json
	cd $* && npm install --no-audit --no-fund
	touch $@
