// The decoded trace of one process.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "analyzer/trace/call.h"
#include "analyzer/trace/entries.h"
#include "analyzer/trace/walk.h"

namespace cudatrace {

// Calls between these times were overwritten in one thread's ring.
struct Gap {
  Time from = 0;
  Time to = 0;
};

// Every ID in it comes from the file: look it up with find_id, and expect nothing.
struct Trace {
  // Throws InputError unless the bytes are a trace that holds at least its Process record.
  Trace(std::string file_name, std::string file_bytes);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace() = default;

  const Function& function(Id id) const;
  // Empty when the trace does not name that value of that C type.
  std::string_view enumerator(std::string_view type, uint64_t value) const;
  uint64_t dropped(format::Dropped what) const { return status.dropped.at(static_cast<size_t>(what)); }
  const Call* call_at(const format::CallKey& key) const;
  // A sentence for each way in which the file is not whole.
  std::vector<std::string> describe_damage() const;

  // The records of any type that has no table below, in the order of the file. Each call decodes them anew.
  template <class Fixed>
  std::vector<WithItems<Fixed>> records() const {
    std::vector<WithItems<Fixed>> found;
    const auto [first, last] = other_records.equal_range(Fixed::kType);
    for (auto entry = first; entry != last; ++entry) {
      found.push_back({entry->second.template as<Fixed>(), entry->second.items});
    }
    return found;
  }

  const std::string name;
  const std::string bytes;
  Damage damage;
  std::vector<Gap> gaps;
  Time last_time = 0;  // of anything recorded
  // The file is a copy that the process may have run on beyond. Nothing follows from what it lacks at its end.
  bool is_stale = false;

  ProcessRecord process;
  format::Status status;
  std::optional<format::Driver> driver;
  std::vector<ThreadRecord> threads;
  std::vector<Environment> environments;  // by time
  std::vector<HostFact> host_facts;
  std::vector<LibraryRequest> library_requests;
  std::vector<format::Runtime> runtimes;
  std::map<int, Device> devices;  // by ordinal

  std::map<Id, Binary> binaries;
  std::map<Id, ImageRecord> images;
  std::map<Id, ModuleIdsRecord> module_ids;  // by binary
  std::map<Id, Kernel> kernels;
  std::map<Id, AllocationSite> allocation_sites;
  std::unordered_map<Id, Function> functions;
  std::unordered_map<Id, StackRecord> stacks;
  std::unordered_map<Id, PythonCode> python_code;
  std::map<std::string_view, Enumeration> enumerations;

  std::vector<Call> calls;  // by start, so a call comes before the calls that it made
  std::vector<format::FailureSite> failure_sites;
  std::vector<Object> objects;

  // Each by the start of the call that it is about.
  std::vector<DriverLog> driver_logs;
  std::vector<format::Pointer> pointers;
  std::vector<KernelAttributes> kernel_attributes;
  std::vector<MemoryState> memory_states;
  std::vector<GpuHealth> gpu_health;
  std::vector<JitLog> jit_logs;
  std::vector<HostFunction> host_functions;
  std::vector<format::Wait> waits;
  std::vector<Compilation> compilations;

  std::multimap<format::RecordType, Record> other_records;
};

// Adds one record to the table for its type. A type with no table of its own is kept for Trace::records.
void decode_record(const Record& record, Trace& trace);

template <class Map>
const typename Map::mapped_type* find_id(const Map& map, const typename Map::key_type& id) {
  const auto entry = map.find(id);
  return entry == map.end() ? nullptr : &entry->second;
}

}  // namespace cudatrace
