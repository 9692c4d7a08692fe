/* What the files of the NVML stand-in share. A device handle is a pointer to its card. */
#ifndef STANDIN_NVML_SESSION_H
#define STANDIN_NVML_SESSION_H

#include "machine.h"
#include "nvml/abi.h"

/* Opens every call on a handle: checks the session, the handle and the output, then suffers faults. */
int session_enter(const char *symbol, const struct card *card, const void *output);
/* The same for a call that takes no handle. */
int session_enter_system(const char *symbol, const void *output);

struct machine *session_machine(void);
/* Whether no other process has NVML open. */
bool session_is_alone(void);
bool session_has_long_records(void);

int give_text(const char *text, char *buffer, unsigned size);
void give_pci_info(struct address address, unsigned device_id, struct ml_pci_info *info);

#endif
