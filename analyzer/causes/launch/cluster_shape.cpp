#include "analyzer/causes/launch/launch.h"
#include "analyzer/causes/rule.h"

namespace cudatrace {

const Cause kLaunchClusterShape = add_cause({
    .id = "launch-cluster-shape",
    .family = kLaunchFamily,
    .title = "The cluster shape is not valid",
    .meaning = "Each grid dimension must be a multiple of the cluster's. A cluster has at most 8 blocks unless the "
               "kernel opts in to more.",
    .symptoms = "912 or 1 from the launch.",
    .evidence = "The cluster's dimensions against the grid's and the limit.",
    .remedy = "Round the grid up to a multiple of the cluster, or use a smaller cluster.",
    .codes = {"CUDA_ERROR_INVALID_CLUSTER_SIZE"},
});

namespace {

constexpr uint64_t kPortableCluster = 8;
constexpr uint64_t kLargestCluster = 16;

// Empty when the shape is in order.
std::string cluster_fault(const RefusedLaunch& refused, const Dim3& cluster) {
  const KernelNeeds& needs = refused.needs;
  if (needs.cluster && *needs.cluster != cluster)
    return fmt::format("it was compiled for clusters of {}", needs.cluster->text());
  for (size_t i = 0; i < kAxes.size(); ++i) {
    const uint32_t blocks = by_axis(refused.launch.grid).at(i);
    const uint32_t step = by_axis(cluster).at(i);
    if (step == 0) return fmt::format("their {} is zero", kAxes[i]);
    if (blocks % step != 0) return fmt::format("its grid's {} of {} is not a multiple of {}", kAxes[i], blocks, step);
  }
  const Allowance own = refused.launch.cluster_allowance;
  const bool may_be_large = own == Allowance::by_kernel ? needs.allows_large_clusters : own != Allowance::portable;
  const uint64_t most = may_be_large ? kLargestCluster : kPortableCluster;
  const bool opt_in_is_known =
      own != Allowance::by_kernel || needs.max_threads.has_value() || cluster.count() > kLargestCluster;
  return opt_in_is_known && cluster.count() > most ? fmt::format("at most {} blocks are allowed in one", most) : "";
}

}  // namespace

std::optional<Diagnosis> cluster_shape(const RefusedLaunch& refused) {
  std::optional<Dim3> cluster = refused.launch.cluster;
  if (!cluster || *cluster == Dim3()) cluster = refused.needs.cluster;
  const std::string fault = cluster ? cluster_fault(refused, *cluster) : "";
  if (cluster ? fault.empty() : !refused.needs.needs_cluster || refused.launch.in_graph) return std::nullopt;
  Diagnosis found(kLaunchClusterShape, Confidence::proven, "{} was launched {}", refused.name,
                  cluster ? fmt::format("in clusters of {}, but {}", cluster->text(), fault)
                          : "with no cluster size, and it needs one");
  found.fix(Audience::author, "make each grid dimension a multiple of the cluster's, with at most {} blocks a cluster",
            kPortableCluster);
  return found;
}

}  // namespace cudatrace
