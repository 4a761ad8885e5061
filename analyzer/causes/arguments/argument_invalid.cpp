// What the documentation demands of calls about events, streams, limits and graphs, and what no call takes.
#include "analyzer/causes/argument_text.h"
#include "analyzer/causes/arguments/arguments.h"
#include "analyzer/causes/arguments/constraint.h"
#include "analyzer/causes/rule.h"

namespace cudatrace {

const Cause kArgumentInvalid = add_cause({
    .id = "argument-invalid",
    .family = kArgumentFamily,
    .title = "An argument breaks a documented rule of its function",
    .meaning = "Pools, virtual memory, batched copies, events, limits and graph nodes each have rules of their own, "
               "and CUDA answers nearly all of them with the same code.",
    .symptoms = "\"invalid argument\" (1).",
    .evidence = "The argument or the member, its value, and the constraint with the number that it is held against.",
    .remedy = "Change that value as the report says, and zero each struct before filling it in.",
    .codes = {"CUDA_ERROR_INVALID_VALUE"},
});

namespace constraints {
namespace {

constexpr int kDisableTiming = 0x2;
constexpr int kInterprocess = 0x4;
constexpr std::string_view kShareableEvent = "create the event with cudaEventInterprocess | cudaEventDisableTiming";

// These are values of CUlimit.
constexpr int kSyncDepth = 3;
constexpr int kFetchGranularity = 5;
constexpr int kPersistingCache = 6;

const Term kTimesListed = each("dependencies", [](const Attempt& attempt, const Argument& node) {
  const auto times = std::ranges::count(attempt.named("dependencies"), node.value, &Argument::value);
  return Value{static_cast<uint64_t>(times), fmt::format("the number of times that {} is listed", node.name)};
});

const Documented events(
    {"EventCreate"}, kArgumentInvalid,
    {{{"Flags", with_bits, kDisableTiming}, kShareableEvent, {{"Flags", with_bits, kInterprocess}}}});

const Documented shared_events({"IpcGetEventHandle"}, kArgumentInvalid,
                               {{{made("event", "Flags"), with_bits, kInterprocess}, kShareableEvent}},
                               {result::kInvalidValue, result::kInvalidHandle});

const Documented streams({"StreamCreateWithPriority"}, kArgumentInvalid,
                         {{{"flags", at_most, 1}, "pass the flags before the priority"}});

const Documented windows({"StreamSetAttribute", "GraphKernelNodeSetAttribute"}, kArgumentInvalid,
                         {{{"num_bytes", at_most, gpu("MAX_ACCESS_POLICY_WINDOW_SIZE")},
                           "cap the window at the GPU's accessPolicyMaxWindowSize"}});

const Documented limits(
    {"CtxSetLimit"}, kArgumentInvalid,
    {
        {{"value", at_most, 128}, "ask for 32, 64 or 128 bytes", {{"limit", equal_to, kFetchGranularity}}},
        {{"value", at_most, gpu("MAX_PERSISTING_L2_CACHE_SIZE")},
         "cap it at the GPU's persistingL2CacheMaxSize",
         {{"limit", equal_to, kPersistingCache}}},
    });

const Documented withdrawn_limits({"CtxSetLimit"}, kArgumentInvalid,
                                  {{{"limit", other_than, kSyncDepth},
                                    "remove this call: from sm_90 on, a kernel cannot wait for its children",
                                    {{gpu("COMPUTE_CAPABILITY_MAJOR"), at_least, 9}}}},
                                  {result::kUnsupportedLimit});

const Documented nodes({"cu*GraphAdd*Node", "GraphAddDependencies"}, kArgumentInvalid,
                       {
                           {{"&dependencies|dependencies|from|to", other_than, 0},
                            "add each node before those that depend on it",
                            {{"numDependencies", at_least, 1}}},
                           {{kTimesListed, equal_to, 1}, "name each dependency once"},
                           {{"hGraph", equal_to, made("dependencies|from|to", "hGraph")},
                            "depend only on nodes of the same graph"},
                           {{"elementSize", one_of, set(1, 2, 4)}, "fill wider elements as several of 4 bytes"},
                       });

// An enumeration of a later release may have new values, but none this large.
bool is_absurd(const Attempt& attempt, const Argument& argument) {
  constexpr uint64_t kBeyondEnumerations = 1 << 16;
  if (argument.column.type == "size_t") return static_cast<int64_t>(argument.value) < 0;
  return argument.column.form == Function::kEnum && argument.value >= kBeyondEnumerations &&
         attempt.process().trace().enumerator(argument.column.type, argument.value).empty();
}

}  // namespace

}  // namespace constraints

std::optional<Diagnosis> absurd_argument(const Failure& failure) {
  if (!failure.has_result(result::kInvalidValue)) return std::nullopt;
  const Attempt attempt(failure);
  for (const Argument& argument : attempt.arguments()) {
    if (!constraints::is_absurd(attempt, argument)) continue;
    Diagnosis found(kArgumentInvalid, Confidence::likely, "{} was refused: {} is {}, which no {} can be",
                    failure.name(), argument.name, static_cast<int64_t>(argument.value), argument.column.type);
    found.fact("argument", argument.name);
    show_members(found, attempt);
    found.fix(Audience::author,
              "look for a variable or a struct that was not initialized, or for an int that overflowed");
    return found;
  }
  return std::nullopt;
}

}  // namespace cudatrace
