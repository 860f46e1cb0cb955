// Both compilers, the collector, threads, a child, and faults that the JVM handles by signal.
import java.util.TreeMap;
import java.util.stream.IntStream;

public class Jit {
    static long churn(int seed) {
        TreeMap<Integer, String> map = new TreeMap<>();
        long sum = 0;
        for (int i = 0; i < 100_000; i++) {
            map.put((i * 7919 + seed) % 5003, i % 1000 == 0 ? null : Integer.toString(i));
            try {
                sum += map.get(i % 5003).hashCode();
            } catch (NullPointerException missing) {
                sum++;
            }
        }
        return sum;
    }

    public static void main(String[] arguments) throws Exception {
        long sum = IntStream.range(0, 8).parallel().mapToLong(Jit::churn).sum();
        System.gc();
        System.out.println(sum + " " + new ProcessBuilder("true").start().waitFor());
    }
}
