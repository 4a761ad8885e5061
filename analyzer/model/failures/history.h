// What came before a call that did not succeed: the lives of its handles, and the last call like it that worked.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/model/failures/attempt.h"

namespace cudatrace {

// A handle that had ended before the call was given it.
struct StaleHandle {
  const Argument* argument = nullptr;
  const Object* object = nullptr;  // null for a kind that only the calls tell of, such as a memory pool
  const Kernel* kernel = nullptr;  // when the argument is a kernel, and `object` its module or library
  Moment made;
  Moment ended;
  bool certain = false;  // no other object can have been given the same handle unseen
};

std::optional<StaleHandle> stale_handle(const Attempt& attempt);

// The recorded call that gave out this handle last.
const Call* maker_of(const Attempt& attempt, const Argument& argument);

// A recent call that succeeded was given or gave this value, as the same type.
bool has_been_accepted(const Attempt& attempt, const Argument& argument);

// The same function has succeeded with the same value in that place.
bool has_worked_with(const Attempt& attempt, const Argument& argument);

// The last call of the same function that succeeded, from the same place or else on the same object.
struct Precedent {
  struct Difference {
    std::string name;
    std::string before;
    std::string now;
  };

  const Call* call = nullptr;
  bool is_from_same_place = false;
  std::vector<Difference> differences;
  // What has changed CUDA's state since: the last call for each function and kernel, oldest first.
  std::vector<const Call*> since;
};

std::optional<Precedent> precedent_of(const Attempt& attempt);

}  // namespace cudatrace
