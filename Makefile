PYTHON ?= python3
BIN := .venv/bin
export PATH := $(PATH):$(CURDIR)/.tools/bin

NATS := $(if $(shell command -v nats-server),,.tools/bin/nats-server)
# Replicated streams need a newer server than Debian 12 has.
CLUSTER_NATS := .tools/cluster/nats-server
NEWEST_NATS := .tools/newest/nats-server
LOWEST := .tools/lowest
# `langchain-mcp-adapters` needs mcp 1, and the other tests have mcp 2.
MCP_1 := .tools/mcp-1
REFERENCES := .tools/references
GRAPHS ?= python
CLIENTS := tests/js/node_modules/.installed
BUNDLER := deploy/console/node_modules/.installed
EXAMPLE := examples/copilotkit/node_modules/.installed

.PHONY: dev test test-browser test-deploy lint bench bench-growth bench-recovery chaos setup
.PHONY: oracle oracle-api test-quick test-slow test-lowest test-newest-nats console-libraries screenshot constraints

dev: .venv/.installed $(NATS)
	$(BIN)/runwire dev $(ARGS)

setup: .venv/.for-tests $(NATS) $(CLUSTER_NATS) $(NEWEST_NATS) $(CLIENTS) $(MCP_1)/.installed

# The tests start hundreds of processes, which need not each compile the source.
test: MARKED := not slow
test-slow: MARKED := slow
test test-slow: setup
	$(BIN)/python -m compileall -q services shared tests/agents tests/support
	$(BIN)/pytest -n 3 --dist worksteal --ignore tests/browser --ignore tests/deploy -m '$(MARKED)' $(ARGS)

test-newest-nats: $(NEWEST_NATS)
	TEST_NATS_SERVER=$(CURDIR)/$(NEWEST_NATS) $(MAKE) test test-slow

# The quick tests and one whole run, on the lowest versions that pyproject.toml allows.
test-lowest: setup
	$(BIN)/uv venv -q --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip compile -q pyproject.toml --extra all --resolution lowest-direct \
		--python $(LOWEST) --no-header --no-annotate -o $(LOWEST)/lowest.txt
	$(BIN)/uv pip install -q --python $(LOWEST) -c $(LOWEST)/lowest.txt -e '.[all]' \
		hypothesis langchain-openai mcp psutil pytest pytest-asyncio pytest-timeout testcontainers
	$(LOWEST)/bin/pytest tests/unit tests/system/agui/test_commands.py::test_dev_serves_the_demo_keeps_its_data_and_leaves_nothing_running \
		tests/system/access/test_authentication.py

# The tests of decisions. They start no server.
test-quick: .venv/.for-tests $(CLIENTS)
	$(BIN)/pytest tests/unit $(ARGS)

# Needs Chromium on PATH.
test-browser: setup $(EXAMPLE) $(BUNDLER)
	$(BIN)/pytest tests/browser $(ARGS)

# Needs PostgreSQL, nginx, helm and docker-compose on PATH, and no Docker engine.
test-deploy: setup
	$(BIN)/pytest -n 2 tests/deploy $(ARGS)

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

bench-growth: .venv/.for-tests $(NATS) $(CLUSTER_NATS) $(NEWEST_NATS)
	$(BIN)/python -m bench --growth $(ARGS)

bench-recovery: .venv/.for-tests $(NATS)
	$(BIN)/python -m bench.recovery

chaos: .venv/.for-tests $(NATS) $(CLUSTER_NATS)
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

.tools/bin/nats-server:
	deploy/fetch-nats.sh $@

$(CLUSTER_NATS):
	deploy/fetch-nats.sh --for-cluster $@

$(NEWEST_NATS):
	deploy/fetch-nats.sh --newest $@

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
