#include "analyzer/attach/remote_call.h"

#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <utility>
#include <vector>

#include "analyzer/attach/procfs.h"
#include "analyzer/support/error.h"
#include "analyzer/support/text.h"
#include "shim/format/attach.h"

namespace cudatrace {
namespace {

using machine::Trampoline;

std::string text_at(const AddressSpace& space, uint64_t address) {
  constexpr size_t kLongest = 2048;
  const std::string bytes = space.read(address, kLongest);
  return bytes.substr(0, bytes.find('\0'));
}

// Before glibc 2.34 a thread's dlerror is under a private pthread key, whose value lies in the thread's control block.
// It is known by its shape: until it is read, the name of the file directly follows the message.
uint64_t slot_of_keyed_dlerror(const AddressSpace& space, uint64_t thread_pointer) {
  struct Error {
    int code, was_read;
    bool is_allocated;
    uint64_t file, message;
  };
  for (int offset = 0; offset < machine::kThreadBlockSize; offset += int{sizeof(uint64_t)}) {
    const auto error = space.field<Error>(space.field<uint64_t>(thread_pointer, offset), 0);
    const std::string message = error.message != 0 ? text_at(space, error.message) : "";
    const bool is_unread = error.was_read == 0 && !message.empty() && error.file == error.message + message.size() + 1;
    if (is_unread || (error.was_read == 1 && contains(message, ": "))) return thread_pointer + offset;
  }
  return 0;
}

machine::RemoteCall call_for(const AddressSpace& space, const Tracee& host, const AttachRequest& request) {
  const auto library = [&](const std::string& name) {
    const auto file = space.file_named(name + ".so");
    return file ? file : space.file_named(name + "-2.");
  };
  const auto libc = library("libc");
  if (!libc || !libc->find("gnu_get_libc_version")) {
    throw InputError("process {} is linked statically or not with glibc, so it cannot load the shim", space.pid());
  }
  const auto loader = libc->find("dlopen") ? libc : library("libdl");
  if (!loader) {
    throw InputError("process {} has a glibc older than 2.34 and has not loaded libdl; attach once it uses CUDA, or {}",
                     space.pid(), kOtherWay);
  }
  // Two copies of the shim would each record the other.
  const auto loaded_shim = space.file_named("libcudatrace.so");
  machine::RemoteCall call{.library = loaded_shim ? std::string(loaded_shim->path()) : request.shim,
                           .function = format::kAttachFunction,
                           .argument = request.folder,
                           .dlopen = loader->find("dlopen").value().address,
                           .dlsym = loader->find("dlsym").value().address,
                           .dlerror = loader->find("dlerror").value().address,
                           .errno_location = libc->find("__errno_location").value().address};
  const auto error_number = libc->find("errno");
  const auto pending_error = libc->find("__libc_dlerror_result");
  call.is_slot_from_errno = error_number && pending_error;
  call.dlerror_slot = call.is_slot_from_errno
                          ? pending_error->address - error_number->address
                          : slot_of_keyed_dlerror(space, machine::thread_pointer(space, host.registers()));
  return call;
}

struct Room {
  uint64_t address = 0;
  std::string bytes_before;
};

// The code of a file ends short of the end of its last page, and nothing uses the rest. The search starts with the
// files that were loaded first, since those are never unloaded.
// Nothing when the thread is for now too far from all such room.
std::optional<Room> place_trampoline(const AddressSpace& space, const Tracee& host, const machine::RemoteCall& call) {
  const auto page_size = static_cast<uint64_t>(getpagesize());
  const std::vector<procfs::Mapping> mappings = procfs::mappings(space.pid());
  const std::vector<LoadedFile> files = space.files();
  bool is_any_out_of_reach = false;
  for (auto file = files.rbegin(); file != files.rend(); ++file) {
    const uint64_t place = (file->end_of_code() + sizeof(uint64_t)) & ~(sizeof(uint64_t) - 1);
    const std::optional<std::string> image = Trampoline(place).image(host.registers(), call);
    const auto ends_there = [&](const procfs::Mapping& mapping) {
      const uint64_t room = mapping.end - place;
      return mapping.executable && mapping.path.starts_with('/') && room < page_size &&
             (!image || room >= image->size());
    };
    if (std::ranges::none_of(mappings, ends_there)) continue;
    is_any_out_of_reach = is_any_out_of_reach || !image;
    if (!image) continue;
    Room room{place, space.read(place, image->size())};
    // A trampoline whose tracer was killed may still be in use.
    if (!room.bytes_before.starts_with(Trampoline::code()) && host.write(place, *image)) return room;
  }
  if (is_any_out_of_reach) return std::nullopt;
  throw InputError("the code of process {} has no spare room or cannot be written; {}", space.pid(), kOtherWay);
}

// Any nanosleep makes the kernel forget how much is left of the sleep that the thread was borrowed from. The loader and
// the shim sleep only between two tries at something, so here the tracer does that in their stead.
void take_over_sleep(const AddressSpace& space, Tracee& host) {
  std::optional<machine::SystemCall> call = machine::system_call(host.registers());
  if (!call || call->result != -ENOSYS || (call->number != SYS_nanosleep && call->number != SYS_clock_nanosleep))
    return;
  const auto time = space.field<timespec>(call->arguments[call->number == SYS_nanosleep ? 0 : 2], 0);
  const timespec fraction{.tv_nsec = time.tv_nsec};
  nanosleep(&fraction, nullptr);
  call->number = SYS_sched_yield;
  host.set_registers(machine::with_system_call(host.registers(), *call));
}

// Returns with the host stopped in the trampoline: at its end, or for a signal before it has changed anything.
std::optional<std::string> follow(Tracer& tracer, Standstill& standstill, Tracee& host, const Trampoline& trampoline,
                                  Deadline deadline) {
  constexpr std::chrono::milliseconds kLongestStandstill(500);
  constexpr std::chrono::milliseconds kBetweenChecks(1);
  const Deadline release = deadline_in(kLongestStandstill);
  Deadline check = deadline_in({});
  std::string complaint = "it has no memory left";
  bool began = false;
  bool is_late = false;
  for (host.step();;) {
    const Tracee::Event event = host.wait(check);
    if (has_passed(check)) {
      // The host may be waiting for a lock that a bystander holds.
      if (has_passed(release)) standstill.release_all_but(host);
      standstill.hold_those_that_woke();
      tracer.let_go();
      check = deadline_in(kBetweenChecks);
    }
    if (has_passed(deadline) && !std::exchange(is_late, true)) {
      tracer.fail(
          fmt::format("process {0} is still loading the shim, and will finish by itself; see: cudatrace report {0}",
                      tracer.space().pid()));
    }
    if (event == Tracee::Event::timed_out) continue;
    if (event == Tracee::Event::ended) throw InputError("process {} has ended", tracer.space().pid());
    // The signal must interrupt what the program was doing, and not the trampoline.
    if (event == Tracee::Event::signal && !began) return std::nullopt;
    if (event == Tracee::Event::system_call) {
      const Trampoline::Stage stage = trampoline.stage(host.registers());
      if (stage == Trampoline::Stage::ending) break;
      began = began || stage == Trampoline::Stage::began;
      if (stage == Trampoline::Stage::answered) {
        complaint = text_at(tracer.space(), Trampoline::complaint(host.registers()));
      }
      take_over_sleep(tracer.space(), host);
    }
    host.step();
  }
  if (host.stop(Deadline::max())) Trampoline::unblock_signals(tracer.space(), host);
  return complaint;
}

}  // namespace

std::optional<std::string> load_shim(Tracer& tracer, Standstill& standstill, Tracee& host,
                                     const AttachRequest& request) {
  const AddressSpace& space = tracer.space();
  const machine::Registers original = host.registers();
  const std::optional<Room> room = place_trampoline(space, host, call_for(space, host, request));
  if (!room) return std::nullopt;
  const Trampoline trampoline(room->address);
  // A signal that came while the thread was held must interrupt the program's own call.
  std::optional<std::string> complaint;
  if (!procfs::has_signal_to_handle(host.id()) && host.set_registers(trampoline.entered_from(original)))
    complaint = follow(tracer, standstill, host, trampoline, deadline_in(request.patience));
  // The trampoline could do this too, but only the kernel can let a signal that came meanwhile interrupt the call in
  // which the thread was asleep.
  const bool may_return = !complaint || trampoline.stage(host.registers()) == Trampoline::Stage::ending;
  if (may_return && host.set_registers(original)) static_cast<void>(host.write(room->address, room->bytes_before));
  return complaint;
}

}  // namespace cudatrace
