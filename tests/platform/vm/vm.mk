# The unit and system tests, and tests/platform/vm/test_*.py, in QEMU guests on Debian's kernels.
# A guest is named ARCH or ARCH-KERNEL; `make check-vm VM_GUESTS=arm64` boots just that one.

VM := $(B)/vm
VM_GUESTS ?= arm64 amd64
# Emulation is slow. So by default the guests run a sample of the tests that can differ with the
# kernel or the architecture, without the longest loops. VM_TESTS can name any others.
VM_SYSTEM_TESTS := $(call test_files,alignment attach_harm backends debuggers \
	detach faults hooks idle job_cache loading offsets profile_harm proof shm \
	shm_cache twin writes) \
	tests/ctl/test_timers.py::test_an_event_loop_with_one_thread_waits_only_for_the_rest_of_its_time \
	tests/ctl/test_enable.py::test_the_entry_outlives_the_installation_that_it_came_from
VM_LOOPS := fails_in_turn or 1000_loads or many_short or two_plain_runs or outside_remapped
VM_TESTS ?= --sample -k 'not ($(VM_LOOPS))' tests/platform/vm $(VM_SYSTEM_TESTS)
# Tests that need a compiler skip, unless a new $(VM) is made with VM_PACKAGES=g++.
VM_PACKAGES ?=
VM_OLD_SUITE ?= bullseye

VM_CC_arm64 := aarch64-linux-gnu
VM_CC_amd64 := x86_64-linux-gnu
vm_arch = $(firstword $(subst -, ,$(1)))
vm_files = $(foreach guest,$(1),$(VM)/$(guest)/initrd $(VM)/$(call vm_arch,$(guest))/disk)
vm_boot = tests/platform/vm/boot $(VM) '$(subst ','\'',$(PYTEST_FLAGS) $(VM_TESTS))'

.PHONY: deps-vm check-vm check-vm-old check-vm-64k vm-programs vm-always

deps-vm: ## install what the check-vm targets need (Debian only)
	@scripts/install-deps scripts/build.deps tests/platform/vm/vm.deps

check-vm: $(call vm_files,$(VM_GUESTS)) ## run the tests in arm64 and x86-64 guests
	@$(vm_boot) $(VM_GUESTS)

check-vm-old: $(call vm_files,$(VM_GUESTS:=-old)) ## the same on Debian 11's Linux 5.10
	@$(vm_boot) $(VM_GUESTS:=-old)

check-vm-64k: $(call vm_files,arm64-64k) ## the same with 64 KiB base pages; builds a kernel
	@$(vm_boot) arm64-64k

# The root file system is also the sysroot that the guest's programs are built against.
$(VM)/%/root.done: tests/platform/vm/guest.packages | $(filter deps-vm,$(MAKECMDGOALS))
	scripts/unpack-debs $* $(@D)/root $$(cat $<) $(VM_PACKAGES)
	$(PYTHON) -m compileall -qq -s $(@D)/root -p / $(@D)/root/usr/lib/python3*
	touch $@

vm-programs: all fixtures $(UNIT_TESTS) $(if $(findstring aarch64,$(CC)),$(B)/tests/libbti.so)

# Without the start files, which have no landing pads.
$(B)/tests/libbti.so: tests/support/fixtures/big.c tests/support/fixtures/big.h
	@mkdir -p $(@D)
	$(SAY_LD)$(CC) $(FIXTURE_CFLAGS) $(CFLAGS) $(FIXTURE_LDFLAGS) -mbranch-protection=bti -shared \
		-nostartfiles $< -o $@

$(VM)/%/disk: $(VM)/%/root.done vm-always
	$(MAKE) -s B=$(@D)/build SANITIZE= AR=$(VM_CC_$*)-ar \
		CC='$(VM_CC_$*)-gcc --sysroot=$(abspath $(@D)/root)' \
		CXX='$(VM_CC_$*)-g++ --sysroot=$(abspath $(@D)/root)' vm-programs
	$(if $(filter arm64,$*),$(MAKE) -s B=$(@D)/dist ARCH=aarch64 dist && rm -f $(@D)/build/*.tar.gz && \
		cp $(@D)/dist/$(DIST)-linux-aarch64.tar.gz $(@D)/build)
	tests/platform/vm/make-disk $(@D)/root $(@D)/build $@

$(VM)/%/vmlinuz: | $(filter deps-vm,$(MAKECMDGOALS))
	SUITE=$(if $(filter %-old,$*),$(VM_OLD_SUITE)) ONLY='^linux-image-[0-9]' \
		scripts/unpack-debs $(call vm_arch,$*) $(@D)/kernel linux-image-cloud-$(call vm_arch,$*)
	cp $(@D)/kernel/boot/vmlinuz-* $@

$(VM)/arm64-64k/vmlinuz: tests/platform/vm/64k.config | $(filter deps-vm,$(MAKECMDGOALS))
	tests/platform/vm/build-kernel $< $@

$(foreach guest,arm64 arm64-old arm64-64k amd64 amd64-old,$(eval \
	$(VM)/$(guest)/initrd: $(VM)/$(call vm_arch,$(guest))/root.done))
$(VM)/%/initrd: $(VM)/%/vmlinuz tests/platform/vm/make-initrd tests/platform/vm/init
	tests/platform/vm/make-initrd $(VM)/$(call vm_arch,$*)/root $(@D)/kernel $@
