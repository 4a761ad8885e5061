#include "shim/core/identity.h"

#include <cstdlib>

#include "shim/base/proc.h"
#include "shim/writer/copy.h"
#include "shim/writer/log.h"
#include "shim/writer/settings.h"

namespace cudatrace::shim {
namespace {

constexpr size_t kProcFileLimit = 256 * KiB;

bool started_with_shim(uint64_t pid, const Scratch& scratch) {
  for (std::string_view all = File(proc_path(pid, "environ").c_str()).read(scratch); !all.empty();) {
    const std::string_view variable = take(all, '\0');
    if (variable.starts_with("LD_PRELOAD=")) return variable.find("libcudatrace") != std::string_view::npos;
  }
  return false;
}

// Slurm also gives a rank to the batch script, which is no part of a step.
bool in_slurm_script() { return getenv("SLURM_JOB_ID") != nullptr && getenv("SLURM_STEP_ID") == nullptr; }

void find_rank(Identity& identity) {
  // The innermost launcher first: torchrun often runs under one of the others.
  constexpr std::array<std::array<const char*, 2>, 5> kLaunchers = {{{"RANK", "WORLD_SIZE"},
                                                                     {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                                                     {"PMI_RANK", "PMI_SIZE"},
                                                                     {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
                                                                     {"SLURM_PROCID", "SLURM_NTASKS"}}};
  for (const auto& [rank_name, size_name] : kLaunchers) {
    const char* rank = getenv(rank_name);
    const char* size = getenv(size_name);
    if (rank == nullptr || size == nullptr || *rank < '0' || *rank > '9') continue;
    if (starts_with(rank_name, "SLURM") && in_slurm_script()) continue;
    identity.rank = static_cast<int>(number_in(rank) & INT32_MAX);
    identity.world_size = static_cast<int>(number_in(size) & INT32_MAX);
    return;
  }
}

void name_run(Identity& identity, const ProcessState& root) {
  const char* job = getenv("SLURM_JOB_ID");
  const char* step = getenv("SLURM_STEP_ID");
  const char* mpi_job = getenv("PMIX_NAMESPACE");
  if (settings().run.size() != 0) {
    identity.run << settings().run.view();
  } else if (job != nullptr && step != nullptr && identity.world_size > 1) {
    identity.run << "slurm-" << job << "." << step;
  } else if (mpi_job != nullptr) {
    identity.run << "mpi-" << mpi_job;
  } else {
    identity.run << identity.boot.view() << "-" << root.pid << "-" << root.start_ticks;
  }
}

}  // namespace

const Identity* find_identity() {
  const Scratch scratch(kProcFileLimit);
  auto* identity = make<Identity>();
  if (identity == nullptr) return nullptr;
  uname(&identity->system);
  read_link("/proc/self/exe", identity->executable);
  if (identity->executable.size() == 0) identity->executable << program_invocation_name;
  identity->boot = boot_id();

  // The run began with the eldest process that was started under the shim.
  const ProcessState self = process_state(getpid());
  ProcessState root = self;
  bool in_run = true;
  for (uint64_t pid = getppid(); pid != 0 && !identity->ancestors.full();) {
    const ProcessState ancestor = process_state(pid);
    identity->ancestors.push(pid);
    in_run = in_run && started_with_shim(pid, scratch);
    if (in_run) root = ancestor;
    pid = ancestor.parent;
  }
  identity->start_ticks = self.start_ticks;
  if (root.pid != self.pid) read_link(proc_path(root.pid, "cwd").c_str(), identity->base_folder);
  if (identity->base_folder.size() == 0) identity->base_folder = settings().start_folder;
  find_rank(*identity);
  // Ranks are attached to one by one, and are one run through the launcher that started them.
  if (settings().attach_time != 0) {
    root = process_state(identity->rank >= 0 ? settings().attached_parent : settings().attached_pid);
  }
  name_run(*identity, root);
  return identity;
}

void record_process(const Identity& identity, uint32_t flags) {
  const Scratch scratch(16 * KiB);
  const std::string_view command = File("/proc/self/cmdline").read(scratch);
  const char* user = getenv("USER") != nullptr ? getenv("USER") : getenv("LOGNAME");
  const char* home = getenv("HOME");
  const format::Process process{.time = now(),
                                .wall_time_ns = now(CLOCK_REALTIME),
                                .start_ticks = identity.start_ticks,
                                .pid = static_cast<uint32_t>(getpid()),
                                .flags = flags | (settings().attach_time != 0 ? format::Process::kAttached : 0U),
                                .rank = identity.rank,
                                .world_size = identity.world_size,
                                .size_limit = settings().size_limit,
                                .disabled_hooks = settings().disabled_hooks};
  append(process, [&](Items& items) {
    items.add(ItemType::host, identity.system.nodename);
    items.add(ItemType::user, user != nullptr ? user : "");
    items.add(ItemType::identity, identity.run.view());
    items.add(ItemType::identity, identity.boot.view());
    items.add(ItemType::path, identity.executable.view());
    items.add(ItemType::path, settings().start_folder.view());
    items.add(ItemType::path, home != nullptr ? home : "");
    if (!live_file_path().empty()) items.add(ItemType::path, live_file_path());
    for (std::string_view rest = command; !rest.empty();) items.add(ItemType::argument, take(rest, '\0'));
    items.add(ItemType::words, identity.ancestors.view());
    items.add(ItemType::text, CUDATRACE_VERSION);
  });
}

}  // namespace cudatrace::shim
