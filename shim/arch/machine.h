// Everything that the shim knows about a processor lies in that processor's folder: entry.S, the calling convention
// for the table generator, and a machine.h that defines the same names as x86_64/machine.h. Its unwinder, which needs
// more of the shim, is in core/arch/.
#pragma once

#include "shim/arch/offsets.h"

#if defined(__x86_64__)
#include "shim/arch/x86_64/machine.h"
#elif defined(__aarch64__)
#include "shim/arch/aarch64/machine.h"
#else
#error "The shim has no port to this processor"
#endif
