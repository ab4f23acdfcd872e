/**
 * flightd for Spark. {@link flightd.spark.Source}, {@link flightd.spark.Catalog} and {@link flightd.spark.Lookup} are
 * all that is public.
 *
 * <p>Reading: options become a {@code Read} of pinned versions, {@code Pushdown} narrows it to a {@code FlightScan},
 * and each {@code Part} of that streams batches whose memory Spark reads in place, through {@code Column}.
 *
 * <p>Writing: each task turns rows into batches with an {@code Encoder} and stages them, and {@code FlightWrite}
 * commits one attempt of every task as one transaction.
 */
package flightd.spark;
