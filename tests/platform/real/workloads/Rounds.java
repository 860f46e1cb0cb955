// Does the work of Jit on four threads until its input ends, and prints each result that is new.
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;

public class Rounds {
    public static void main(String[] arguments) throws Exception {
        Set<String> seen = ConcurrentHashMap.newKeySet();
        for (int i = 0; i < 4; i++) {
            int seed = i;
            Thread thread = new Thread(() -> {
                for (;;) {
                    String result = seed + ":" + Jit.churn(seed);
                    if (seen.add(result))
                        System.out.println(result);
                    java.util.concurrent.locks.LockSupport.parkNanos(20_000_000);
                }
            });
            thread.setDaemon(true);
            thread.start();
        }
        System.in.readAllBytes();
    }
}
