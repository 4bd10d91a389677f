// Spends 0.4 s in a method that the JVM compiles.
public class Hot {
    static volatile int seed = 1;

    static int hot(int seed) {
        for (int step = 0; step < 1_000_000; step++) seed = seed * 31 + step;
        return seed;
    }

    public static void main(String[] arguments) {
        var threads = java.lang.management.ManagementFactory.getThreadMXBean();
        long end = threads.getCurrentThreadCpuTime() + 400_000_000;
        while (threads.getCurrentThreadCpuTime() < end) seed = hot(seed);
    }
}
