// Which work had to wait for some earlier work: in its stream, behind an event, or through the legacy stream.
#pragma once

#include <map>
#include <vector>

#include "analyzer/model/streams.h"

namespace cudatrace {

// It must be shown the calls in their order.
class Blockages {
 public:
  explicit Blockages(const Process& process);

  // Whatever enters the stream of `call` after that time has to wait.
  void block(const Call& call, Time since);
  // Follows the wait through events, and ignores other calls.
  void see(const Call& call);
  bool holds_back(const Call& call) const;

 private:
  const Process* process_;
  std::vector<const Object*> captures_;
  std::map<StreamKey, Time> streams_;
  std::map<uint64_t, Time> before_legacy_;  // By context, for all the streams that the legacy one waits for.
  std::map<uint64_t, Time> events_;
};

// The GPU had to finish `work` before it came to `later`. Both are calls of the driver that take a stream.
bool is_queued_behind(const Process& process, const Call& work, const Call& later);

}  // namespace cudatrace
