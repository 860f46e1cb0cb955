/* Putting the code of a running process on huge pages, with the runtime's own plan and checks. */
#ifndef HUGEPAGECTL_ATTACH_ATTACH_H
#define HUGEPAGECTL_ATTACH_ATTACH_H

#include "hugepagectl/attach/common/request.h"

enum refusal attach_process(struct changes *changes, const struct change_request *request);

/* HP_OK unless the host or the process has switched off what @backend needs. */
enum hp_reason attach_check_switches(const struct remote *remote, enum hp_backend backend);

#endif
