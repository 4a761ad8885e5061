#include "analyzer/causes/memory/pool_text.h"
#include "analyzer/model/failures/failures.h"
#include "analyzer/model/memory/memory_limits.h"
#include "analyzer/model/memory/pointee.h"
#include "analyzer/model/process/attributes.h"
#include "analyzer/model/process/ending.h"
#include "analyzer/support/saturating.h"
#include "analyzer/support/text.h"

namespace cudatrace {

const Cause kOomLimit = add_cause({
    .id = "oom-limit",
    .family = kMemoryFamily,
    .title = "A memory limit refused the request, and not the GPU",
    .meaning = "A framework can be held to a share of the GPU, and so can a process under MPS. The request went past "
               "that share.",
    .symptoms = "\"out of memory\" or RESOURCE_EXHAUSTED, while nvidia-smi shows free memory.",
    .evidence = "A framework's pool refused the request without asking CUDA, or the process's allocations have reached "
                "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT.",
    .remedy = "Raise the limit, or need less. JAX holds itself to three quarters of the GPU unless told otherwise.",
    .codes = {"CUDA_ERROR_OUT_OF_MEMORY"},
});

namespace {

struct PoolLimit {
  std::string_view framework;
  std::string_view sign;  // in the exception of a pool that has reached its limit
  std::string_view setting;
};

constexpr PoolLimit kTorchLimit = {"PyTorch", " allowed; ", "torch.cuda.set_per_process_memory_fraction"};
constexpr PoolLimit kPoolLimits[] = {
    kTorchLimit,
    {"JAX", "Out of memory while trying to allocate", "XLA_PYTHON_CLIENT_MEM_FRACTION (0.75 unless it is set)"},
    {"CuPy", "limit set to", "CUPY_GPU_MEMORY_LIMIT or the pool's set_limit"},
};

void advise_on_limit(Diagnosis& found, std::string_view setting) {
  found.subject = "limit";
  found.fix(Audience::anyone, "raise the limit, which comes from {}", setting);
}

// "1.40 GiB", from PyTorch's "...; 1.40 GiB allowed; ...". Empty when no exception says so.
std::string allowed_amount(const Failure& failure) {
  const Raised* raised = raised_after(failure);
  const size_t end = raised != nullptr ? raised->message.find(kTorchLimit.sign) : std::string::npos;
  if (end == std::string::npos) return "";
  const std::vector<std::string_view> words = split(std::string_view(raised->message).substr(0, end), ' ');
  return words.size() < 2 ? "" : shortened(fmt::format("{} {}", words[words.size() - 2], words.back()), 20);
}

bool pool_met_full_gpu(const Process& process, std::string_view framework) {
  return std::ranges::any_of(cuda_failures(process), [&](const Failure& failure) {
    return failure.has_result(result::kOutOfMemory) && pool_owner(process, failure.stack) == framework;
  });
}

// A higher limit cannot help a pool that has nearly all of the GPU, nor admit a request that is larger than the GPU.
Diagnosis blame_unseen_pool(const PoolLimit& limit, const PoolReserve& reserve, uint64_t wanted) {
  constexpr uint64_t kShareLeftOver = 10;
  const uint64_t total = reserve.device->memory_bytes;
  const std::string holding = fmt::format("{} of the GPU's {}", readable_size(reserve.bytes), readable_size(total));
  if (wanted >= total) {
    return {kOomRequestTooLarge, Confidence::likely,    "{} asked for {} at once, and the whole GPU has only {}",
            limit.framework,     readable_size(wanted), readable_size(total)};
  }
  if (reserve.bytes >= total - total / kShareLeftOver) {
    return {kOomOwnAllocations, Confidence::likely, "{} ran out of memory in its pool, which holds {}", limit.framework,
            holding};
  }
  Diagnosis found(kOomLimit, Confidence::likely, "{} ran out of memory within its own limit, while its pool held {}",
                  limit.framework, holding);
  advise_on_limit(found, limit.setting);
  return found;
}

}  // namespace

std::optional<Diagnosis> memory_fraction(const Shortage& shortage) {
  const MemoryAccount& account = shortage.account;
  if (!shortage.failure.is<PoolRefusal>() || !account.tensors) return std::nullopt;
  // Where the GPU has no room either, a higher limit would not help.
  if (account.free && *account.free < shortage.bytes_wanted()) return std::nullopt;
  const std::string allowed = allowed_amount(shortage.failure);
  Diagnosis found(kOomLimit, allowed.empty() ? Confidence::likely : Confidence::proven,
                  "{}: its own memory limit{} refused it{}", shortage.failed_request(),
                  allowed.empty() ? "" : " of " + allowed,
                  account.free ? fmt::format(", while the GPU had {} free", readable_size(*account.free)) : "");
  add_account(found, shortage.failure, account);
  advise_on_limit(found, kTorchLimit.setting);
  advise_on_tensors(found, shortage);
  return found;
}

// Under MPS the driver gives what is left of the limit as the GPU's free memory, so no account of the GPU can be made.
std::optional<Diagnosis> mps_limit_reached(const Shortage& shortage) {
  const MemoryAccount& account = shortage.account;
  const Process& process = *shortage.failure.process;
  const bool wants_gpu = !shortage.request || shortage.wants(MemoryRequest::Space::device);
  if (!shortage.ran_out() || !wants_gpu || account.device == nullptr) return std::nullopt;
  const std::optional<uint64_t> limit = mps_limit(process, *account.device, shortage.failure.time);
  const std::optional<uint64_t> under_mps = attribute(*account.device, DeviceAttribute::mps_enabled);
  const uint64_t needed = capped_sum(account.own, shortage.bytes_wanted());
  // The limit counts the context and its code too.
  if (!limit || under_mps == 0U || *limit >= account.total || capped_sum(needed, account.usual_overhead()) < *limit) {
    return std::nullopt;
  }
  // Without MPS the variable does nothing, and a process that is past its limit shows as much.
  if (account.own > *limit) return std::nullopt;
  Diagnosis found(kOomLimit, under_mps && needed >= *limit ? Confidence::proven : Confidence::likely,
                  "{}: MPS limits this process to {} of the GPU's {}, and it holds {}", shortage.failed_request(),
                  readable_size(*limit), readable_size(account.total), readable_size(account.own));
  found.fact("limit_bytes", *limit).fact("own_bytes", account.own);
  if (shortage.request) found.fact("requested_bytes", shortage.request->bytes);
  if (account.tensors) add_tensors(found, process, *account.tensors);
  add_holders(found, process, account.holders);
  advise_on_limit(found, kMpsLimitVariable);
  found.fix(Audience::user, "or use a smaller batch, model or problem");
  return found;
}

// Of a pool that the shim cannot follow, only the exception tells, and that CUDA refused it nothing.
std::optional<Diagnosis> unseen_pool_refused(const Failure& failure) {
  const Process& process = *failure.process;
  const Raised& raised = failure.as<RaisedChain>()->front();
  for (const PoolLimit& limit : kPoolLimits) {
    if (!contains(raised.message, limit.sign) || pool_met_full_gpu(process, limit.framework)) continue;
    const PoolReserve reserve = largest_reserve(process, limit.framework, raised.time);
    if (reserve.device == nullptr) continue;
    Diagnosis found = blame_unseen_pool(limit, reserve, bytes_asked_in(raised.message));
    found.because("CUDA refused nothing. The pool refused by itself:").rows = {
        {std::string(lines_of_text(raised.message).front())}};
    found.fact("pool_reserved_bytes", reserve.bytes);
    found.fix(Audience::user, "use a smaller batch, model or problem");
    if (found.cause != kOomRequestTooLarge) add_unseen_pool(found, limit.framework);
    return found;
  }
  return std::nullopt;
}

}  // namespace cudatrace
