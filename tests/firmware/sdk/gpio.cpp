// Apart from the camera's driver, as in the SDK, so that the linker sees the call between them.
#include "sdk.h"

void gpio_uninstall_isr_service() { note("interrupts lost", "true"); }
