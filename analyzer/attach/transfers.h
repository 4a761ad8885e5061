// The system calls that a stop cuts short: they return what they have transferred so far, where they would have gone
// on.
#pragma once

#include <sys/types.h>

#include <optional>

#include "analyzer/attach/address_space.h"
#include "analyzer/attach/machine.h"

namespace cudatrace {

// A call that carries on from the result of `call`, and whose own result adds to it. Nothing when the transfer is
// complete, or is one that may be short by nature, such as a read of a pipe.
std::optional<machine::SystemCall> rest_of_transfer(const AddressSpace& space, pid_t thread,
                                                    const machine::SystemCall& call);

}  // namespace cudatrace
