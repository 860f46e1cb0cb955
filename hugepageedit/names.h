/* ELF numbers in words, spelt as readelf does where it has a short word. */
#ifndef HUGEPAGEEDIT_NAMES_H
#define HUGEPAGEEDIT_NAMES_H

#include "libhp/elf/file.h"

/* "LOAD", or the number in hexadecimal. */
const char *name_of_type(uint32_t p_type);
/* "x86-64", or the number in hexadecimal. */
const char *name_of_machine(uint16_t e_machine);
/* "R E" */
const char *name_of_flags(uint32_t p_flags);

/* The indexes of the headers that @chosen picks, such as "2-5,9"; "" for none. */
const char *name_of_headers(const struct hp_elf *elf,
			    bool (*chosen)(const struct hp_elf *, size_t));

#endif
