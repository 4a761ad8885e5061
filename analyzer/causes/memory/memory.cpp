#include "analyzer/causes/memory/memory.h"

#include "analyzer/causes/memory/pool_text.h"
#include "analyzer/support/saturating.h"
#include "analyzer/support/text.h"

namespace cudatrace {

CUDATRACE_RULES(kShortageRules, Rule<Shortage>, negative_size, request_too_large, memory_fraction, mps_limit_reached,
                address_limit, shadow_gap, reservation_too_large, pinned_host, starved_by_cache, local_memory,
                module_data, library_starved, others_filled_it, fragmentation, we_filled_it);

namespace {

constexpr size_t kHoldersShown = 3;
constexpr size_t kNeighboursShown = 4;
constexpr size_t kCommandLimit = 60;

std::string neighbour_label(const GpuNeighbour& neighbour, const MemoryAccount& account) {
  if (neighbour.peer != nullptr) {
    return fmt::format("held by process {}: {}", neighbour.pid,
                       shortened(joined(neighbour.peer->command, " "), kCommandLimit));
  }
  return fmt::format("held by process {}{}", neighbour.pid, account.pids_are_the_hosts ? " (the host's pid)" : "");
}

std::vector<std::vector<std::string>> account_rows(const MemoryAccount& account) {
  std::vector<std::vector<std::string>> rows;
  const auto add = [&](uint64_t bytes, std::string holder) {
    if (bytes != 0) rows.push_back({readable_size(bytes), std::move(holder)});
  };
  const uint64_t allocated = excess(account.own, account.idle_pool);
  if (account.tensors) {
    rows = tensor_pool_rows(*account.tensors);
    add(excess(allocated, account.tensors->reserved), "allocated by this process, outside that pool");
  } else {
    rows.push_back({readable_size(allocated), "allocated by this process"});
  }
  add(account.idle_pool, "kept by its memory pool, and not in use");
  add(account.managed, "at most, its managed memory");
  uint64_t rest = account.listed;
  for (size_t i = 0; i < std::min(account.neighbours.size(), kNeighboursShown); ++i) {
    add(account.neighbours[i].bytes, neighbour_label(account.neighbours[i], account));
    rest = excess(rest, account.neighbours[i].bytes);
  }
  add(rest, "held by further processes");
  add(account.overhead, "the driver's own use: contexts, code and stacks");
  add(account.unexplained, "unexplained: not allocated by this process, as far as the trace shows");
  if (account.free) rows.push_back({readable_size(*account.free), "free"});
  return rows;
}

std::string holder_sentence(const Process& process, const MemoryHolder& holder) {
  const AllocationSite& site = *holder.site;
  const std::string maker =
      holder.made_by.empty() ? process.called_name(site.function, site.outer, site.stack) : std::string(holder.made_by);
  const std::string by = holder.pool.empty() ? "allocated by " + maker : "reserved for " + holder.pool + "'s pool";
  std::string text = fmt::format("{} in {}, {}", readable_size(holder.bytes), counted(holder.count, "block"), by);
  if (holder.growth) text += ". " + growth_sentence(*holder.growth, holder.bytes);
  return site.stack != 0 ? text : text + ", from stacks that were not recorded";
}

}  // namespace

bool Shortage::gpu_has_room() const {
  // Memory is handed out in pages, and a pool takes it in larger pieces still.
  constexpr uint64_t kLargestSlack = 256 << 20;
  constexpr uint64_t kSlackShare = 16;
  const uint64_t slack = std::min(kLargestSlack, account.total / kSlackShare);
  return account.free && *account.free > (request ? capped_sum(request->bytes, slack) : account.usual_overhead());
}

bool Shortage::gpu_is_full() const {
  return ran_out() && account.total != 0 && !gpu_has_room() && !wants(MemoryRequest::Space::addresses);
}

std::string Shortage::failed_request() const {
  if (!request) return fmt::format("{} ran out of GPU memory", failure.name());
  const std::string size = readable_size(request->bytes);
  return request->is_tensor ? fmt::format("PyTorch could not make a tensor of {}", size)
                            : fmt::format("{} could not get {}", failure.name(), size);
}

void add_holders(Finding& finding, const Process& process, const std::vector<MemoryHolder>& holders) {
  constexpr uint64_t kSmallestShare = 20;
  size_t shown = 0;
  uint64_t rest = 0;
  for (const MemoryHolder& holder : holders) {
    if (shown < kHoldersShown && holder.bytes >= holders.front().bytes / kSmallestShare) {
      finding.because("{}", holder_sentence(process, holder)).stack = process.stack(holder.site->stack);
      ++shown;
    } else {
      rest = capped_sum(rest, holder.bytes);
    }
  }
  if (rest != 0) {
    finding.because("{} more came from {}.", readable_size(rest), counted(holders.size() - shown, "other place"));
  }
}

void add_account(Finding& finding, const Failure& failure, const MemoryAccount& account) {
  if (const auto request = request_of(failure)) finding.fact("requested_bytes", request->bytes);
  finding.fact("own_bytes", account.own);
  if (account.device != nullptr) {
    finding
        .because("GPU {} ({}) has {}. At the failure:", account.device->ordinal, account.device->name,
                 readable_size(account.total))
        .rows = account_rows(account);
    finding.fact("total_bytes", account.total).fact("other_processes_bytes", account.listed);
  }
  if (account.free) finding.fact("free_bytes", *account.free).fact("unexplained_bytes", account.unexplained);
  if (account.untracked != 0) {
    finding.because("Another {} was allocated after the trace had run out of room, and may since have been freed.",
                    readable_size(account.untracked));
  }
  constexpr uint64_t kShareWorthStacks = 50;
  const uint64_t in_pool = account.tensors ? account.tensors->reserved : 0;
  if (account.tensors) add_tensors(finding, *failure.process, *account.tensors);
  if (excess(capped_sum(account.own, account.managed), in_pool) >= account.total / kShareWorthStacks) {
    add_holders(finding, *failure.process, account.holders);
  }
}

std::vector<std::string> memory_checks(const Failure& failure) {
  if (!failure.has_result(result::kOutOfMemory)) return {};
  const MemoryAccount account = account_at(failure);
  std::vector<std::string> checks;
  if (const auto request = request_of(failure))
    checks.push_back("the request was for " + readable_size(request->bytes));
  if (account.free) {
    checks.push_back(fmt::format("just afterwards {} of the GPU's {} was free", readable_size(*account.free),
                                 readable_size(account.total)));
  }
  checks.push_back(fmt::format("this process had allocated {}", readable_size(account.own)));
  return checks;
}

std::optional<Diagnosis> out_of_memory(const Failure& failure) {
  using namespace result;
  // A request that is far too large may be refused as invalid, or by the operating system.
  if (!failure.has_result({kOutOfMemory, kInvalidValue, kOperatingSystem})) return std::nullopt;
  return first_answer(kShortageRules, Shortage{failure, request_of(failure), account_at(failure)});
}

}  // namespace cudatrace
