// Steps from a frame to its caller. Only core/unwind.cpp includes this, and each processor's header defines:
//
//   bool open_unwinder(ReadWord read);   once; every word of a stack or a context is then read through `read`
//   void forget_unwind_tables();         after a library was unloaded
//   class Cursor {
//     bool start(ucontext_t& context);
//     bool step(uint64_t& return_address);
//     bool stack_pointer(uint64_t& value);
//   };
//
// The caller holds a LoaderVisit.
#pragma once

#if defined(__x86_64__)
#include "shim/core/arch/x86_64/cursor.h"
#elif defined(__aarch64__)
#include "shim/core/arch/aarch64/cursor.h"
#endif
