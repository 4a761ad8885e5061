// Allocations and frees that fail.
#pragma once

#include "analyzer/causes/catalogue.h"
#include "analyzer/causes/memory/shortage.h"
#include "analyzer/causes/rule.h"
#include "analyzer/model/memory/memory_account.h"

namespace cudatrace {

inline constexpr Family kMemoryFamily{500, "Memory"};

// Code in other files reports these causes too.
extern const Cause kAllocationFailureIgnored;
extern const Cause kOomOwnAllocations;
extern const Cause kOomRequestTooLarge;

// The answer of the first rule over Shortage.
Rule<Failure> out_of_memory;

// Shows the request and the GPU's memory by holder, then the stacks that hold the most.
void add_account(Finding& finding, const Failure& failure, const MemoryAccount& account);
void add_holders(Finding& finding, const Process& process, const std::vector<MemoryHolder>& holders);

// Shows the first of them, with the reason why it failed, and claims them all.
void blame_allocations(Diagnosis& found, const std::vector<const Failure*>& allocations);

}  // namespace cudatrace
