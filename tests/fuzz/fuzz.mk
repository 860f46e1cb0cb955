# libFuzzer targets: tests/fuzz/NAME.c, started from the inputs in tests/fuzz/seeds/NAME/.
# `make fuzz-NAME FUZZ_SECONDS=600` runs one. What it learns and finds stays in $(B)/fuzz.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 5
# 0 picks a new seed for each run.
FUZZ_SEED ?= 1
FUZZ_FLAGS := -g -O1 -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
FUZZ_RUNS := $(patsubst tests/fuzz/%.c,fuzz-%,$(wildcard tests/fuzz/*.c))
FUZZ_OBJECTS := $(patsubst %.c,$(B)/obj/fuzz/%.o,$(INTERNAL_SOURCES))

.PHONY: check-fuzz deps-fuzz $(FUZZ_RUNS)

deps-fuzz:
	@scripts/install-deps tests/fuzz/fuzz.deps

check-fuzz: $(FUZZ_RUNS) ## fuzz each parser for FUZZ_SECONDS (5); needs `make deps-fuzz`

$(FUZZ_RUNS): fuzz-%: $(B)/fuzz/%
	@mkdir -p $<.corpus
	$< -max_total_time=$(FUZZ_SECONDS) -seed=$(FUZZ_SEED) -timeout=20 -verbosity=0 -close_fd_mask=2 \
		-print_final_stats=1 -artifact_prefix=$<. $<.corpus $(wildcard tests/fuzz/seeds/$*)

$(B)/obj/fuzz/%.o: %.c | $(filter deps deps-fuzz,$(MAKECMDGOALS))
	@mkdir -p $(@D)
	$(SAY_CC)$(FUZZ_CC) $(HP_CPPFLAGS) -Ilibhp -std=gnu11 $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link \
		-MMD -MP -c $< -o $@

$(B)/fuzz/libhp.a: $(FUZZ_OBJECTS)
	@mkdir -p $(@D)
	$(ARCHIVE)

$(B)/fuzz/%: $(B)/obj/fuzz/tests/fuzz/%.o $(B)/fuzz/libhp.a
	$(SAY_LD)$(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer $^ $(TOOL_LIBS) -o $@
