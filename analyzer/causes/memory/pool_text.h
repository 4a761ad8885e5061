// What a finding says about a framework's pool: PyTorch's tensors, and the little that is known of the other pools.
#pragma once

#include "analyzer/causes/memory/shortage.h"
#include "analyzer/report/finding.h"

namespace cudatrace {

// "It kept growing: 1 GiB, then 20 GiB, then 40 GiB"
std::string growth_sentence(const Growth& growth, uint64_t bytes);

// The pool's rows in the account of the GPU.
std::vector<std::vector<std::string>> tensor_pool_rows(const TensorAccount& pool);

// Shows the live tensors by the line that made them, and how the line that keeps the most grew.
void add_tensors(Finding& finding, const Process& process, const TensorAccount& pool);

// Where tensors with that stack are made: "forward (model.py:12)", or "a backward pass".
std::string tensor_place(const Process& process, Id stack);

// These two say whether a leak, one step or the model fills the pool, and what to do. The account must have tensors.
std::string tensor_holding(const Shortage& shortage);
void advise_on_tensors(Finding& finding, const Shortage& shortage);

// The part of that advice that is about a leak. It adds nothing where no line keeps much.
void advise_on_kept_tensors(Finding& finding, const Process& process, const TensorAccount& pool);

// These two do nothing for a name that is no framework's. One says that the trace cannot see into the pool, and who
// can. The other says how the framework can leave room for others.
void add_unseen_pool(Finding& finding, std::string_view framework);
void advise_on_sharing(Finding& finding, std::string_view framework);

}  // namespace cudatrace
