// Whether a line that the program wrote, or the message of its exception, is about a failure.
#pragma once

#include <string_view>

#include "analyzer/judge/policy.h"
#include "analyzer/model/process/failure.h"

namespace cudatrace {

// The line holds the failure's error, by name or in CUDA's words, or the name of the function that failed.
bool names_failure(std::string_view line, const Failure& failure);

// The line says that the GPU had no memory for the very size that this allocation asked for.
bool names_request(std::string_view line, const Failure& failure);

// The line is about the GPU or, for an allocation, about memory; or it gives the failure's number as an error code.
bool hints_at_failure(std::string_view line, const Failure& failure, Stake stake);

}  // namespace cudatrace
