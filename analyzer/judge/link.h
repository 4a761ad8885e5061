// What ties a failure to the way in which the program ended. With no link, a failure is not why it ended.
#pragma once

#include <optional>
#include <string_view>

#include "analyzer/judge/echoes.h"
#include "analyzer/judge/policy.h"
#include "analyzer/model/process/ending.h"

namespace cudatrace {

struct Link {
  // The weakest first.
  enum class Kind : uint8_t {
    none,
    unread_slot,  // it may still have been in the last-error slot when the program checked a later launch
    possible,     // the program did little else afterwards
    last_act,     // its thread did nothing else afterwards
    read,         // the program read it from the last-error slot, and did nothing else afterwards
    named,        // an exception or the end of stderr is about it
  };

  Kind kind = Kind::none;
  Confidence confidence = Confidence::likely;
  const Raised* raised = nullptr;  // the exception that is about it
  std::string_view line;           // the line of that exception or of stderr

  explicit operator bool() const { return kind != Kind::none; }
};

// What is known of an incident when its link is sought.
struct Standing {
  Stake stake = Stake::other;
  Outcome outcome = Outcome::carried_on;
  bool was_last_act = false;  // nothing that its thread did afterwards was new work, not even a failed try at some
};

Link link_of(const Incident& incident, const Standing& standing, const Aftermath& after);

// The ending has a reason of its own: the program was killed, or its exception is about something other than the GPU.
bool explains_itself(const Ending& ending);

}  // namespace cudatrace
