export CGO_ENABLED := 0
export PYTHONPATH := $(CURDIR)/tools:$(CURDIR)/python-client/src
# The Python package's build hook uses -trimpath, and so shares the build cache.
export GOFLAGS += -trimpath
export RAPID_SEED ?= 1
# Without compiled files, every Python process that a test starts compiles its imports.
unexport PYTHONDONTWRITEBYTECODE

PYTHON ?= python3
VENV := .venv
SPARK3 := .venv-spark3
SPARK3_VERSION := 3.5.10
# Spark 3.5 does not start on a later Java.
SPARK3_JAVA_HOME ?= /usr/lib/jvm/java-17-openjdk-$(shell dpkg --print-architecture)
LINTER := $(CURDIR)/.tools/bin/golangci-lint
LINTER_VERSION := 2.16.0
MODULES := $(dir $(shell git ls-files '*go.mod'))
# The packages that have assembly, and so a portable fallback to test.
KERNELS := ./internal/crc ./internal/registers ./internal/hllcore ./internal/pmem ./transform/... ./hll/...
JARS := spark-connector/target/flightd-spark-4_2.13.jar spark-connector/target/flightd-spark-3.5_2.12.jar
MAVEN := mvn --batch-mode --quiet --file spark-connector
WHEEL_PLATFORMS ?= linux/amd64 linux/arm64 darwin/arm64
SEED ?= 1
FUZZTIME ?= 10m

.PHONY: build spark wheel test test-go test-python test-spark test-race test-platforms test-crash test-faults test-soak test-dax fuzz lint lint-go lint-python lint-java bench cluster peers

build:
	go build -o bin/flightd ./cmd/flightd

spark: $(JARS)

$(JARS): spark-connector/pom.xml $(shell find spark-connector/src -type f)
	$(MAVEN) $(if $(findstring 3.5,$@),-Pspark3) package

wheel: spark
	for platform in $(WHEEL_PLATFORMS); do \
		FLIGHTD_WHEEL_PLATFORM=$$platform $(PYTHON) -m pip wheel --quiet --no-deps --wheel-dir dist ./python-client || exit; \
	done

test: test-go test-python

test-go:
	tools/need etcd=etcd-server etcdctl=etcd-client
	go test ./...
	go test -tags purego $(KERNELS)

test-python: build peers
	FLIGHTD_BINARY=$(CURDIR)/bin/flightd $(VENV)/bin/pytest --ignore-glob 'tests/test_spark*'

test-spark: build peers spark $(SPARK3)/ready
	FLIGHTD_BINARY=$(CURDIR)/bin/flightd $(VENV)/bin/pytest tests/test_spark*.py
	tools/need $(SPARK3_JAVA_HOME)/bin/java=openjdk-17-jre-headless
	FLIGHTD_BINARY=$(CURDIR)/bin/flightd JAVA_HOME=$(SPARK3_JAVA_HOME) $(SPARK3)/bin/python -m pytest tests/test_spark.py tests/test_spark_jar.py -k "not scala"

test-race:
	CGO_ENABLED=1 go test -race -short ./flight/... ./internal/catalog ./internal/engine/... ./internal/service ./internal/store/... \
		./internal/wal ./internal/wire ./tests/crash ./varlen

# These builds are thrown away, so they skip the time that optimising takes.
test-platforms:
	tools/need qemu-aarch64=qemu-user
	for os in linux darwin; do \
		GOOS=$$os GOARCH=arm64 GOGC=400 go build -gcflags='all=-N -l -dwarf=false' -ldflags=-w -o /dev/null ./cmd/flightd || exit; \
	done
	GOOS=linux GOARCH=arm64 go test -exec qemu-aarch64 ./internal/registers

# The long forms of tests that `make test` runs a share of.
test-crash:
	go test ./tests/crash -timeout 0 -v -states 10000 -rounds 200

test-faults:
	tools/need etcd=etcd-server etcdctl=etcd-client
	go test ./tests/faults -timeout 0 -v -for 30m -seed $(SEED)

test-soak:
	go test ./tests/crash -timeout 0 -v -run Soak -soak 10m

test-dax:
	tools/need qemu-system-x86_64=qemu-system-x86 busybox=busybox-static cpio=cpio mkfs.ext4=e2fsprogs modprobe=kmod
	tests/dax/run

# Minimising each new input would take most of the time.
fuzz:
	git grep -oE '^func Fuzz\w+' | while IFS=': ' read -r file _ target; do \
		go test ./$$(dirname $$file) -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 0 || exit; \
	done

lint: lint-go lint-python lint-java

lint-go: $(LINTER)
	for module in $(MODULES); do (cd $$module && $(LINTER) run --config $(CURDIR)/.golangci.yml) || exit; done

lint-python: $(VENV)/ready
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy

lint-java:
	$(MAVEN) checkstyle:check

# For one family: make bench ARGS="tables --scale 0.1". To update the docs: ARGS=--write.
bench: peers spark
	tools/need redis-server=redis-server cc=gcc
	$(VENV)/bin/python bench/run.py $(ARGS)

cluster: peers
	$(VENV)/bin/python tools/devcluster.py

peers: $(VENV)/ready
	tools/need etcd=etcd-server etcdctl=etcd-client openssl=openssl

# The client is installed too, since xarray finds its backend by an entry point.
$(VENV)/ready: tools/requirements.txt python-client/pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --no-compile -r $< -e python-client
	touch $@

# Spark 3.5, with the usual environment's other packages. It predates Python 3.15, and so needs
# setuptools for distutils, and a current cloudpickle in place of its own.
$(SPARK3)/ready: $(VENV)/ready
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(VENV)/bin/pip --python $(@D)/bin/python install --quiet --disable-pip-version-check --no-compile --no-deps pyspark==$(SPARK3_VERSION) setuptools
	cd $(@D)/lib/python*/site-packages/pyspark && rm -r cloudpickle && cp -r $(CURDIR)/$(VENV)/lib/python*/site-packages/cloudpickle .
	realpath $(VENV)/lib/python*/site-packages > $$(echo $(@D)/lib/python*/site-packages)/usual.pth
	touch $@

$(LINTER):
	GOBIN=$(dir $@) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINTER_VERSION)
