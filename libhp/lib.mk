# The public library. It enters users' processes, so it links libelf and libc, and no more.

LIB_OBJECTS := $(call objects,$(RUNTIME_SOURCES) libhp/elf/*.c libhp/api/*.c)

all: $(B)/lib/libhp.so $(B)/lib/libhp.a

$(B)/lib/libhp.a: $(LIB_OBJECTS)
	@mkdir -p $(@D)
	$(ARCHIVE)

# Never unloaded: it keeps the table of what it has remapped, and has fork handlers.
$(B)/lib/libhp.so.0: $(LIB_OBJECTS) libhp/libhp.map
	@mkdir -p $(@D)
	$(LINK) $(SANITIZER) -shared -Wl,-soname,$(@F),-z,defs,-z,nodelete \
		-Wl,--version-script=libhp/libhp.map $(LIB_OBJECTS) -lelf -o $@

$(B)/lib/libhp.so: $(B)/lib/libhp.so.0
	$(call say,LN $@)ln -sf $(<F) $@
