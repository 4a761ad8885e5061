#include "analyzer/causes/memory/pool_text.h"

#include "analyzer/causes/phrases.h"
#include "analyzer/support/saturating.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

constexpr size_t kTensorLinesShown = 5;
// Each of these divides an amount of memory: 4 stands for a quarter of it.
constexpr uint64_t kShareWorthALine = 200;  // of all tensors
constexpr uint64_t kNotableLeakShare = 20;  // of the pool
constexpr uint64_t kMainLeakShare = 4;      // of what is needed beside the model
constexpr uint64_t kStepShare = 4;          // of all that is needed, from which a smaller step would help
constexpr uint64_t kGraphShare = 4;         // of the pool

struct UnseenPool {
  std::string_view framework;
  std::string_view inspection;
  std::string_view sharing;
};

constexpr UnseenPool kUnseenPools[] = {
    {"PyTorch", "torch.cuda.memory_summary()", ""},
    {"JAX", "jax.devices()[0].memory_stats()",
     "unless it is set already, XLA_PYTHON_CLIENT_PREALLOCATE=false makes JAX take only what it needs"},
    {"TensorFlow", "tf.config.experimental.get_memory_info(\"GPU:0\")",
     "unless it is set already, TF_FORCE_GPU_ALLOW_GROWTH=true makes TensorFlow take only what it needs"},
    {"CuPy", "cupy.get_default_memory_pool().used_bytes()",
     "cupy.get_default_memory_pool().free_all_blocks() gives back the part of CuPy's pool that is idle"},
};

UnseenPool unseen_pool(std::string_view framework) {
  const UnseenPool* row = std::ranges::find(kUnseenPools, framework, &UnseenPool::framework);
  return row != std::end(kUnseenPools) ? *row : UnseenPool{};
}

const TensorHolder* notable_keeper(const TensorAccount& pool) {
  const bool stands_out = pool.kept > pool.reserved / kNotableLeakShare && pool.kept > pool.stranded / 2;
  return stands_out ? pool.main_keeper() : nullptr;
}

enum class Filler { graphs, leak, model, step, tensors };

Filler filler_of(const Shortage& shortage) {
  const TensorAccount& pool = *shortage.account.tensors;
  const TensorUse use = use_of_tensors(*shortage.failure.process, shortage.failure.stack);
  const bool wants_model = use == TensorUse::weights || use == TensorUse::optimizer;
  const uint64_t wanted = shortage.bytes_wanted();
  const uint64_t needed = capped_sum(pool.in_tensors, wanted);
  const uint64_t beside_model = excess(needed, capped_sum(pool.in_model, wants_model ? wanted : 0));
  const bool is_in_step = pool.in_step != 0 || use == TensorUse::forward;
  if (notable_keeper(pool) != nullptr && pool.kept >= beside_model / kMainLeakShare) return Filler::leak;
  if (pool.for_graphs > pool.reserved / kGraphShare) return Filler::graphs;
  if (beside_model < needed / kStepShare) return Filler::model;
  return is_in_step && capped_sum(pool.in_step, wanted) >= needed / kStepShare ? Filler::step : Filler::tensors;
}

// The largest holder in this step, if its tensors are half again as large as in earlier steps.
const TensorHolder* swollen_holder(const TensorAccount& pool) {
  const auto holder = std::ranges::find_if(pool.holders, &TensorHolder::is_of_step);
  const bool swelled =
      holder != pool.holders.end() && holder->largest_before != 0 && holder->largest / 3 * 2 >= holder->largest_before;
  return swelled ? &*holder : nullptr;
}

std::string_view tensor_use_label(TensorUse use) {
  switch (use) {
    case TensorUse::weights:
      return "weights";
    case TensorUse::optimizer:
      return "optimizer state";
    case TensorUse::forward:
      return "activations";
    case TensorUse::backward:
      return "gradients";
    case TensorUse::other:
      break;
  }
  return "";
}

std::vector<std::vector<std::string>> tensor_line_rows(const Process& process, const TensorAccount& pool) {
  std::vector<std::vector<std::string>> rows;
  uint64_t rest = 0;
  for (const TensorHolder& holder : pool.holders) {
    if (rows.size() == kTensorLinesShown || holder.bytes < pool.in_tensors / kShareWorthALine) {
      rest = capped_sum(rest, holder.bytes);
      continue;
    }
    const std::string_view use = tensor_use_label(holder.use);
    rows.push_back({readable_size(holder.bytes), counted(holder.count, "tensor"),
                    fmt::format("{}{}{}", tensor_place(process, holder.stack), use.empty() ? "" : ": ", use)});
  }
  if (rest != 0) rows.push_back({readable_size(rest), "", counted(pool.holders.size() - rows.size(), "other line")});
  if (pool.unlisted != 0) rows.push_back({readable_size(pool.unlisted), "", "lines that the trace does not have"});
  return rows;
}

std::string kept_tensors_label(const TensorHolder& keeper) {
  if (keeper.steps == 0) {
    return keeper.outlived_backward ? "tensors of earlier steps" : "tensors that the program keeps making";
  }
  return fmt::format("tensors of {} {}", keeper.steps, keeper.outlived_backward ? "steps" : "forward passes");
}

void advise_on_step(Finding& finding, const TensorAccount& pool) {
  if (const TensorHolder* holder = swollen_holder(pool)) {
    finding.because("This step is larger than those before it. Its largest tensor has {}, where theirs had {}.",
                    readable_size(holder->largest), readable_size(holder->largest_before));
    finding.fix(Audience::anyone, "look for an input that is larger than the others, and cap its size or length");
  }
  finding.fix(Audience::user, "use a smaller batch or input, or a GPU with more memory");
  finding.fix(Audience::author,
              "to train, accumulate gradients over parts of the batch or use torch.utils.checkpoint; to evaluate, "
              "use torch.no_grad()");
}

}  // namespace

std::string growth_sentence(const Growth& growth, uint64_t bytes) {
  return fmt::format("It kept growing: {}, then {}, then {}", readable_size(growth.first), readable_size(growth.midway),
                     readable_size(bytes));
}

std::vector<std::vector<std::string>> tensor_pool_rows(const TensorAccount& pool) {
  std::vector<std::vector<std::string>> rows = {{readable_size(pool.in_tensors), "in PyTorch's live tensors"}};
  for (const auto& [bytes, what] : {std::pair(pool.releasable, "cached by PyTorch, in segments with no tensor"),
                                    std::pair(pool.stranded, "cached by PyTorch, in gaps between live tensors"),
                                    std::pair(pool.for_graphs, "kept by PyTorch for its CUDA graphs")}) {
    if (bytes != 0) rows.push_back({readable_size(bytes), what});
  }
  return rows;
}

std::string tensor_place(const Process& process, Id stack) {
  if (const Frame* line = line_of_tensors(process, stack)) return place_label(Stack{*line});
  return use_of_tensors(process, stack) == TensorUse::backward ? "a backward pass" : "an unrecorded place";
}

void add_tensors(Finding& finding, const Process& process, const TensorAccount& pool) {
  finding.fact("tensor_bytes", pool.in_tensors).fact("pool_reserved_bytes", pool.reserved);
  if (pool.holders.empty()) return;
  finding.because("The live tensors, by the line that made them:").rows = tensor_line_rows(process, pool);
  if (const TensorHolder* keeper = notable_keeper(pool)) {
    finding
        .because("One line still holds {} from {}. {}", readable_size(keeper->kept_bytes),
                 keeper->steps != 0 ? counted(keeper->steps, "forward pass", "forward passes") : "repeated calls",
                 growth_sentence(*keeper->growth, keeper->kept_bytes))
        .stack = process.stack(keeper->stack);
  }
}

std::string tensor_holding(const Shortage& shortage) {
  const TensorAccount& pool = *shortage.account.tensors;
  const auto of_gpu = [&](uint64_t bytes) {
    return fmt::format("{} of the GPU's {}", readable_size(bytes), readable_size(shortage.account.total));
  };
  switch (filler_of(shortage)) {
    case Filler::leak:
      return fmt::format("{} were never let go, and hold {}", kept_tensors_label(*pool.main_keeper()),
                         of_gpu(pool.kept));
    case Filler::graphs:
      return fmt::format("PyTorch keeps {} for its CUDA graphs", of_gpu(pool.for_graphs));
    case Filler::model:
      return fmt::format("the model is too large: with any gradients and optimizer state it holds {}",
                         of_gpu(pool.in_model));
    case Filler::step:
      return fmt::format("one step needs more than is left, with {} in its tensors already", of_gpu(pool.in_step));
    case Filler::tensors:
      break;
  }
  return fmt::format("live tensors hold {}", of_gpu(pool.in_tensors));
}

void advise_on_tensors(Finding& finding, const Shortage& shortage) {
  const TensorAccount& pool = *shortage.account.tensors;
  switch (filler_of(shortage)) {
    case Filler::leak:
      break;
    case Filler::graphs:
      finding.fix(Audience::author,
                  "have the graphs share one pool, or delete those that are done and call torch.cuda.empty_cache()");
      break;
    case Filler::model:
      finding.fix(Audience::user, "use a smaller model, a lower precision, or a GPU with more memory");
      finding.fix(Audience::author, "spread the weights and the optimizer's state over more GPUs, or offload them");
      break;
    case Filler::step:
      advise_on_step(finding, pool);
      break;
    case Filler::tensors:
      finding.fix(Audience::user, "use a smaller batch, model or problem, or a GPU with more memory");
      finding.fix(Audience::author, "delete the tensors that are no longer needed before this, or work in pieces");
      break;
  }
  advise_on_kept_tensors(finding, *shortage.failure.process, pool);
}

void advise_on_kept_tensors(Finding& finding, const Process& process, const TensorAccount& pool) {
  const TensorHolder* keeper = notable_keeper(pool);
  if (keeper == nullptr) return;
  finding.fix(Audience::author, "stop keeping what {} makes, or move what must be kept to the host with .cpu()",
              tensor_place(process, keeper->stack));
  if (keeper->steps != 0) {
    finding.fix(Audience::author,
                "a kept loss or output keeps all of its step's activations: keep its .item() or .detach(), and "
                "evaluate under torch.no_grad()");
  }
  if (!keeper->outlived_backward) {
    finding.fix(Audience::author,
                "if they are all needed at once, as the layers of one step are, make the step smaller or use "
                "torch.utils.checkpoint");
  }
}

void add_unseen_pool(Finding& finding, std::string_view framework) {
  if (framework.empty()) return;
  finding.because("{} hands out pieces of its pool unseen and keeps them when freed, so this alone proves no leak.",
                  framework);
  if (const std::string_view call = unseen_pool(framework).inspection; !call.empty()) {
    finding.fix(Audience::author, "{} shows how much of the pool is in use", call);
  }
}

void advise_on_sharing(Finding& finding, std::string_view framework) {
  if (const std::string_view advice = unseen_pool(framework).sharing; !advice.empty()) {
    finding.fix(Audience::anyone, "{}", advice);
  }
}

}  // namespace cudatrace
