# The program that tests/runtime/test_twin.py runs with and without the runtime, and its long run.

TWIN_SECONDS ?= 60
TWIN_OBJECTS := $(patsubst tests/runtime/twin/%.c,$(B)/tests/twin-objects/%.o,$(wildcard tests/runtime/twin/*.c))

.PHONY: check-twin

fixtures: $(B)/tests/twin $(B)/tests/libtwin.so

check-twin: all fixtures ## compare random runs with and without the runtime for TWIN_SECONDS
	TWIN_SECONDS=$(TWIN_SECONDS) $(PYTEST) -q -p tests.runtime.twin.repeat \
		-o console_output_style=classic tests/runtime/test_twin.py

$(B)/tests/twin-objects/%.o: tests/runtime/twin/%.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	$(SAY_CC)$(CC) $(FIXTURE_CFLAGS) $(CFLAGS) -c $< -o $@

$(B)/tests/twin: $(TWIN_OBJECTS)
	$(SAY_LD)$(CC) $(CFLAGS) $(LDFLAGS) $^ -Wl,-rpath,'$$ORIGIN' $(FIXTURE_LIBS) -o $@

# Each actor closes a library of its own, and the loader takes links to one file for one library.
$(B)/tests/libtwin.so: $(B)/tests/libother.so
	$(call say,CP $@)cp $< $@
