// The host address that a failed launch named as its kernel.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/model/code/link_map.h"

namespace cudatrace {

struct LaunchedAddress {
  const Failure* failure = nullptr;
  const Binary* binary = nullptr;
  FunctionSymbol symbol;
  std::string label;  // its name, or else its place
  std::vector<DeviceObject> objects;
  const DeviceObject* object = nullptr;  // that defines it
  std::optional<bool> is_kernel;         // nothing when the trace cannot tell
};

// What the shim found out about that address. Null when it did not look.
const HostFunction* host_function_of(const Failure& failure);

// `binary` is the one that holds the function.
LaunchedAddress launched_address(const Failure& failure, const HostFunction& function, const Binary& binary);

// The program itself called the driver, and no runtime did so for it.
bool called_driver_itself(const Failure& failure);

}  // namespace cudatrace
