// The processes that one report covers, as each of them sees the others.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "analyzer/model/process/ending_records.h"
#include "analyzer/model/process/now.h"
#include "analyzer/trace/trace.h"

namespace cudatrace {

// The little that is kept of a process while another one is diagnosed.
struct Peer {
  struct Holding {
    std::string gpu_uuid;
    Time from = 0;
    Time until = 0;  // 0: to the end of the process
    uint64_t bytes = 0;
  };

  static Peer of(const Trace& trace);

  bool is_compiler() const { return (record.flags & format::Process::kCompiler) != 0; }
  bool exited_cleanly() const { return status.end == format::End::exited && status.code == 0; }
  // Monotonic times of the two can be compared.
  bool shares_clock_with(const Peer& other) const { return boot == other.boot && host == other.host; }
  bool descends_from(const Peer& other) const;
  uint64_t wall_time(Time time) const { return record.wall_time_ns + (time - record.time); }
  // At least this much: only its largest allocations are kept here.
  uint64_t device_bytes(std::string_view gpu_uuid, Time time) const;

  format::Process record;
  format::Status status;
  std::string host;
  std::string boot;
  std::string run;
  std::vector<std::string> command;
  std::vector<uint64_t> ancestors;  // pids, the parent first
  Time last_time = 0;
  bool running = false;                // on this machine, now
  std::vector<ThreadNow> threads_now;  // only under `cudatrace report PID`, while it runs; the main one first
  bool scalars_withheld = false;       // A bundle has put stand-ins in place of the numbers that kernels were given.
  std::vector<Holding> holdings;
  EndingRecords endings;
  std::function<std::shared_ptr<const Trace>()> load;  // its whole trace; throws InputError
};

struct Job {
  // Those that have a trace, the nearest first.
  std::vector<const Peer*> ancestors_of(const Peer& peer) const;
  std::vector<const Peer*> descendants_of(const Peer& peer) const;

  std::vector<Peer> peers;  // by rank, then by start
};

}  // namespace cudatrace
