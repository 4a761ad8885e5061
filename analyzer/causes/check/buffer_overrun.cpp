// A write that a guard shows, and an access that faulted at a fence.
#include <algorithm>
#include <map>

#include "analyzer/causes/check/check.h"
#include "analyzer/causes/check/checked_fault.h"
#include "analyzer/causes/fault/argument_text.h"
#include "analyzer/causes/fault/candidates_text.h"
#include "analyzer/causes/fault/fault.h"
#include "analyzer/causes/fault/faulting_page.h"
#include "analyzer/causes/fault/ranking.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/model/work/work_graph.h"
#include "analyzer/support/text.h"

namespace cudatrace {

const Cause kBufferOverrun = add_cause({
    .id = "buffer-overrun",
    .family = kCheckFamily,
    .title = "A kernel or a copy read or wrote just outside a buffer",
    .meaning = "An index was too large or negative, or the buffer was made too small. Without `--check` the bytes "
               "beside a buffer usually belong to another one, so the access gives no error.",
    .symptoms = "Wrong results that come and go with sizes, or an illegal address in some other run.",
    .evidence = "The pattern beside the buffer had changed behind that launch, or the launch faulted at the unmapped "
                "addresses behind it. A NaN that begins only at an edge of an output suggests a read of the pattern.",
    .remedy = "Bound the index by the buffer's length, or make the buffer as large as the launch needs.",
});

namespace {

void advise_on_overrun(Diagnosis& found, bool is_own_kernel, bool is_before, std::string_view name) {
  if (!is_own_kernel) {
    found.fix(Audience::author, "make that buffer as large as the sizes and strides that the call was given");
  } else if (is_before) {
    found.fix(Audience::author, "look for a negative index into {}, and clamp or skip it", name);
  } else {
    found.fix(Audience::author, "bound or mask the index by the length of {}, or make it as large as the launch needs",
              name);
  }
}

// How many bytes an argument had from its pointer on, in a launch of so many blocks.
struct Reach {
  uint64_t bytes = 0;
  uint64_t blocks = 0;

  bool is_tighter_than(const Reach& other) const {
    return static_cast<double>(bytes) * static_cast<double>(other.blocks) <
           static_cast<double>(other.bytes) * static_cast<double>(blocks);
  }
};

std::optional<Reach> reach_of(const Process& process, const Launch& launch, const PointerArgument& pointer) {
  const std::vector<KernelArgument> arguments = written_arguments(launch);
  if (pointer.index >= arguments.size() || arguments[pointer.index].bytes.size() < pointer.offset + 8)
    return std::nullopt;
  const auto address = read_at<uint64_t>(arguments[pointer.index].bytes, pointer.offset);
  const Object* object = regions_of(process).live_at(address, launch.call->start);
  if (object == nullptr) return std::nullopt;
  return Reach{object->handle + object->size - address, launch.grid.count()};
}

// The one argument that has less room for each block than it had in any launch that worked. An argument whose size did
// not follow the grid, as a table's does not, counts only where it has shrunk.
const PointerArgument* only_short_argument(const Process& process, const Suspect& suspect,
                                           const std::vector<const PointerArgument*>& arrays) {
  constexpr size_t kMostCompared = 256;
  const Call& faulted = *suspect.shown.launch;
  const std::optional<Launch> now = launch_of(process, faulted);
  std::vector<Launch> earlier;
  work_of(process).visit_earlier_in_stream(faulted, [&](const Call& call) {
    const std::optional<Launch> launch = call.kernel != 0 ? launch_of(process, call) : std::nullopt;
    const bool is_alike = launch && launch->kernel != nullptr && suspect.kernel != nullptr &&
                          launch->kernel->name == suspect.kernel->name;
    if (is_alike) earlier.push_back(*launch);
    return earlier.size() < kMostCompared;
  });
  const PointerArgument* found = nullptr;
  for (const PointerArgument* pointer : arrays) {
    const std::optional<Reach> reach = now ? reach_of(process, *now, *pointer) : std::nullopt;
    if (!reach) continue;
    bool is_short = true;
    bool has_had_another_size = false;
    for (const Launch& launch : earlier) {
      const std::optional<Reach> before = is_short ? reach_of(process, launch, *pointer) : std::nullopt;
      if (!before) continue;
      is_short = reach->is_tighter_than(*before);
      has_had_another_size = has_had_another_size || before->bytes != reach->bytes;
    }
    if (!is_short || !has_had_another_size) continue;
    if (found != nullptr) return nullptr;
    found = pointer;
  }
  return found;
}

void list_arrays(Diagnosis& found, const Process& process, const std::vector<const PointerArgument*>& arrays) {
  constexpr size_t kMostListed = 8;
  auto& rows =
      found.because("The faulting address is only in the system's log (dmesg), and these are its buffers:").rows;
  for (const PointerArgument* pointer : arrays) {
    if (rows.size() == kMostListed) break;
    rows.push_back({argument_label(*pointer), exact_size(pointer->pointee.size),
                    "made in " + place_label(process, pointer->pointee.object->created.stack)});
  }
}

}  // namespace

std::optional<Diagnosis> guard_overwritten(const CheckView& view) {
  const auto& [process, check] = view;
  if (check.kind != FailedCheck::kOverrun) return std::nullopt;
  const bool is_before = check.after == 0;
  const uint64_t bytes = is_before ? check.before : check.after;
  const bool is_copy = check.work.kernel == 0 && call_of(process, check.work).effect() == Effect::transfer;
  const std::string name = buffer_name(process, check.work, check.buffer);
  const bool is_one_launch = !view.has(FailedCheck::kSeveral);
  Diagnosis found(kBufferOverrun, is_one_launch ? Confidence::proven : Confidence::likely,
                  "{}{} {} {} {} {}, which has {}", work_name(process, check.work),
                  is_one_launch ? "" : " or a launch before it",
                  (check.work.flags & CheckedWork::kWrote) != 0 ? "wrote" : "read",
                  is_copy ? counted(bytes, "byte") : "up to " + counted(bytes, "byte"),
                  is_before ? "before the start of" : "past the end of", name, exact_size(check.buffer.size));
  point_at_work(found, process, check.work);
  found.subject = work_name(process, check.work) + place_label(process, check.buffer.stack);
  add_buffer(found, process, "The buffer", check.buffer);
  found.fact(is_before ? "bytes_before" : "bytes_after", bytes);
  if (!is_one_launch && check.other.time != 0) {
    found.because("Its guards were whole before {} was given it", work_name(process, check.other)).stack =
        work_stack(process, check.other);
    found.fix(Audience::anyone, "find the very launch, with a scan behind each").command =
        "cudatrace run --check -- " + command_line(process);
  }
  advise_on_overrun(found, is_programs_kernel(process, check.work), is_before, name);
  return found;
}

std::optional<Diagnosis> fence_reached(const Failure& fault, const Suspect& suspect, const Diagnosis& general) {
  const Process& process = *fault.process;
  std::vector<const PointerArgument*> arrays;
  for (const PointerArgument& pointer : suspect.pointers) {
    const auto is_same = [&](const PointerArgument* other) { return other->pointee.object == pointer.pointee.object; };
    const bool is_array = is_in_known_array(pointer) && pointer.pointee.object != nullptr && !pointer.pointee.tensor;
    if (is_array && std::ranges::none_of(arrays, is_same)) arrays.push_back(&pointer);
  }
  const std::optional<FaultingPage> page = faulting_page_of(fault, suspect);
  const bool is_shown = page && page->is_beside_array() && page->nearest->pointee.object != nullptr;
  if (arrays.empty() || (page && !is_shown) || (!is_shown && doubtful_pointer(suspect) != nullptr)) return std::nullopt;
  const PointerArgument* short_one = is_shown ? nullptr : only_short_argument(process, suspect, arrays);
  const PointerArgument* pointer = is_shown ? page->nearest : arrays.size() == 1 ? arrays.front() : short_one;

  const Call& launch = *suspect.shown.launch;
  const CheckedWork work{.time = launch.start,
                         .thread = launch.thread,
                         .stack = launch.stack,
                         .function = launch.function,
                         .kernel = launch.kernel};
  const bool is_before = is_shown && page->place == FaultingPage::Place::before;
  const bool is_own = suspect.origin == KernelOrigin::program;
  const std::string name = pointer == nullptr ? fmt::format("one of its {} buffers", arrays.size())
                           : is_own           ? argument_label(*pointer)
                                              : "a buffer";
  Diagnosis found(kBufferOverrun, is_shown ? general.confidence : Confidence::likely, "{} {} {} {}",
                  work_name(process, work),
                  !is_shown               ? "read or wrote"
                  : page->access.is_write ? "wrote"
                                          : "read",
                  is_before                          ? "before the start of"
                  : is_shown || short_one != nullptr ? "past the end of"
                                                     : "outside",
                  name);
  point_at_work(found, process, work);
  found.harm = Harm::none;
  found.call = general.call;
  found.subject = general.subject;
  if (pointer != nullptr) {
    const Object& object = *pointer->pointee.object;
    extend_summary(found, ", which has " + exact_size(object.size));
    add_buffer(found, process, "The buffer", {.size = object.size, .stack = object.created.stack});
  } else {
    list_arrays(found, process, arrays);
  }
  found.because("Under --check each buffer ends against unmapped addresses, so {}.",
                is_shown ? "the access faulted" : "even a small overrun faults, like a wild address");
  if (is_shown) show_faulting_page(found, process, *page);
  if (short_one != nullptr) found.because("It alone has less room for each block than in the launches that worked.");
  add_launch(found, process, suspect);
  // An offset that has overflowed is negative.
  if (!is_shown || is_before) hint_at_overflow(found, process, suspect);
  advise_on_overrun(found, is_own, is_before, name);
  if (!is_shown) suggest_line_finders(found, fault, {&suspect});
  return found;
}

}  // namespace cudatrace
