// Where entry.S finds the fields that it uses. dispatch.cpp checks them.
#pragma once

#define CUDATRACE_RECORD 8  // in ThreadLocal
#define CUDATRACE_BUSY 16
#define CUDATRACE_PENDING_OUTER 16  // in format::Thread
#define CUDATRACE_PENDING_DRIVER 32
#define CUDATRACE_COUNTS 80

#define CUDATRACE_LIBRARY_STUBS 8192
#define CUDATRACE_SIGNAL_STUBS 256
