# The benchmarks. docs/performance.md has the method.

BENCH := $(B)/bench
BENCH_PROGRAMS := $(addprefix $(BENCH)/programs/,meter micro libempty.so libchain-8.so libchain-32.so \
	spin libhot.so)

.PHONY: bench deps-bench

deps-bench: ## install the programs that bench runs
	@scripts/install-deps scripts/build.deps bench/bench.deps

bench: all $(BENCH_PROGRAMS) ## measure the cost and the gain, as root; ROWS='clang-* true' PAIRS=6 PEER=some.so
	@PYTHONPATH=tests/support $(PYTHON) -B bench/main.py --build $(B) \
		$(if $(PAIRS),--pairs $(PAIRS)) $(if $(PEER),--peer '$(PEER)') \
		$(if $(CONDA_PYTHON),--conda-python '$(CONDA_PYTHON)') \
		$(foreach row,$(ROWS),'$(row)')

$(BENCH)/programs/micro: bench/micro.c
	@mkdir -p $(@D)
	$(SAY_LD)$(CC) $(HP_CPPFLAGS) $(WARNINGS) -O2 $< -ldl -o $@

$(addprefix $(BENCH)/programs/,spin libhot.so): $(BENCH)/programs/%: $(B)/tests/%
	@mkdir -p $(@D)
	$(call say,CP $@)cp $< $@

$(BENCH)/programs/libempty.so:
	@mkdir -p $(@D)
	$(SAY_LD)$(CC) -shared -x c /dev/null -o $@

$(BENCH)/programs/libchain-%.so: bench/chain.S
	@mkdir -p $(@D)
	$(SAY_LD)$(CC) -shared -DSIZE_MIB=$* $< -o $@

$(BENCH)/programs/meter: $(call objects,$(addprefix bench/,meter.c keeper.c slices.c)) $(INTERNAL)
	@mkdir -p $(@D)
	$(LINK) $(SANITIZER) $^ $(TOOL_LIBS) -o $@
