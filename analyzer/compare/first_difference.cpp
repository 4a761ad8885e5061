#include "analyzer/compare/first_difference.h"

#include "analyzer/model/process/process.h"
#include "analyzer/support/text.h"
#include "analyzer/trace/call_text.h"

namespace cudatrace {
namespace {

struct ThreadCalls {
  std::vector<const Call*> calls;
  bool is_cut = false;  // by overwritten calls: those after them cannot be lined up
};

std::vector<ThreadCalls> calls_by_thread(const Trace& trace) {
  std::vector<ThreadCalls> threads;
  std::unordered_map<uint32_t, size_t> numbers;
  Time first_gap = kEndOfTime;
  for (const Gap& gap : trace.gaps) first_gap = std::min(first_gap, gap.from);
  for (const Call& call : trace.calls) {
    // Whether the GPU had finished is a matter of timing.
    if (call.parent != nullptr || call.outer != 0 || call.result == result::kNotReady) continue;
    const auto [entry, fresh] = numbers.try_emplace(call.thread, threads.size());
    ThreadCalls& thread = fresh ? threads.emplace_back() : threads[entry->second];
    if (call.start > first_gap) {
      thread.is_cut = true;
    } else {
      thread.calls.push_back(&call);
    }
  }
  return threads;
}

std::string_view kernel_called(const Trace& trace, const Call& call) {
  const Kernel* kernel = find_id(trace.kernels, call.kernel);
  return kernel != nullptr ? kernel->name : std::string_view();
}

// Some handles are integers, such as those of physical memory and textures. Each has a type of CUDA's own.
bool differs_in_every_run(const Column& column) {
  if (column.form == Function::kPointer || column.form == Function::kHandle || column.object != ObjectKind{})
    return true;
  return column.form == Function::kUnsigned && (column.type.starts_with("CU") || column.type.starts_with("cuda"));
}

bool is_same_argument(const Column& column, const Call& good, const Call& bad) {
  const auto ours = good.arg(column.name);
  const auto theirs = bad.arg(column.name);
  if (column.is_output || !ours || !theirs) return true;
  if (column.form == Function::kString) {
    return base_name(good.string_arg(column.name).value_or("")) == base_name(bad.string_arg(column.name).value_or(""));
  }
  return differs_in_every_run(column) ? (*ours == 0) == (*theirs == 0) : *ours == *theirs;
}

// Empty when they are alike.
std::string_view what_differs(const Trace& good_trace, const Call& good, const Trace& bad_trace, const Call& bad) {
  if (good.name() != bad.name()) return "function";
  const std::string_view ours = kernel_called(good_trace, good);
  const std::string_view theirs = kernel_called(bad_trace, bad);
  if (!ours.empty() && !theirs.empty() && ours != theirs) return "kernel";
  for (const Column& column : good.info->columns) {
    if (!is_same_argument(column, good, bad)) return column.name;
  }
  return good.result != bad.result ? "result" : "";
}

struct Parting {
  size_t position = 0;
  std::string_view what;
  const Call* good = nullptr;
  const Call* bad = nullptr;

  // A thread that merely stops says less than any call that differs.
  Time rank() const { return good != nullptr && bad != nullptr ? bad->start : kEndOfTime; }
};

}  // namespace

CallComparison compare_calls(const Trace& good, const Trace& bad, Symbolizer& symbolizer) {
  std::vector<ThreadCalls> ours = calls_by_thread(good);
  std::vector<ThreadCalls> theirs = calls_by_thread(bad);
  ours.resize(std::max(ours.size(), theirs.size()));
  theirs.resize(ours.size());
  CallComparison comparison;
  std::optional<Parting> first;
  for (size_t thread = 0; thread < ours.size(); ++thread) {
    const auto& good_calls = ours[thread].calls;
    const auto& bad_calls = theirs[thread].calls;
    const auto [good_at, bad_at] = std::ranges::mismatch(
        good_calls, bad_calls, [&](const Call* a, const Call* b) { return what_differs(good, *a, bad, *b).empty(); });
    Parting parting{static_cast<size_t>(good_at - good_calls.begin()), "end",
                    good_at != good_calls.end() ? *good_at : nullptr, bad_at != bad_calls.end() ? *bad_at : nullptr};
    comparison.compared += parting.position;
    if ((parting.good == nullptr && ours[thread].is_cut) || (parting.bad == nullptr && theirs[thread].is_cut)) {
      comparison.complete = false;
      continue;
    }
    if (parting.good == nullptr && parting.bad == nullptr) continue;
    if (parting.good != nullptr && parting.bad != nullptr)
      parting.what = what_differs(good, *parting.good, bad, *parting.bad);
    if (!first || parting.rank() < first->rank()) first = parting;
  }
  if (!first) return comparison;
  CallDifference& found = comparison.first.emplace(CallDifference{first->position, std::string(first->what)});
  if (first->good != nullptr) found.good = call_line(good, *first->good);
  if (first->bad != nullptr) found.bad = call_line(bad, *first->bad);
  found.stack = first->bad != nullptr ? Stacks(bad, symbolizer).shown(first->bad->stack)
                                      : Stacks(good, symbolizer).shown(first->good->stack);
  return comparison;
}

}  // namespace cudatrace
